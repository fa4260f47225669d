package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// A Contact is the evidence that a local link reaches an endpoint. LIDs and GID
// prefixes are no evidence, since separate rails repeat both.
type Contact struct {
	// Covers is set if the link's prefix covers an IP of the endpoint.
	Covers bool
	// Heard is set if the link has heard the endpoint send.
	Heard bool
	// Refused is set from the SA's "no records" until the link next hears the endpoint.
	Refused bool
}

// OnLink reports whether ARP should get through, whatever the SA says.
func (c Contact) OnLink() bool { return c.Covers || c.Heard }

// Reaches reports whether a connection should get through.
func (c Contact) Reaches() bool { return c.OnLink() && !c.Refused }

// A contact is the stored part of a Contact. Covers is worked out when it is
// wanted, so that a change to our own IPs costs the cache nothing.
type contact struct {
	link           self.LinkID
	heard, refused bool
}

// contacts has the first contact inline, because only one link has met most endpoints.
type contacts struct {
	first contact
	rest  *[]contact
}

func (cs *contacts) all(yield func(*contact) bool) {
	if !yield(&cs.first) || cs.rest == nil {
		return
	}
	for i := range *cs.rest {
		if !yield(&(*cs.rest)[i]) {
			return
		}
	}
}

func (cs *contacts) find(match func(*contact) bool) *contact {
	for c := range cs.all {
		if match(c) {
			return c
		}
	}
	return nil
}

func (cs *contacts) of(link self.LinkID) *contact {
	return cs.find(func(c *contact) bool { return c.link == link })
}

// add reuses the place of a link that is gone, if there is one.
func (cs *contacts) add(next contact, links self.Links) {
	free := cs.find(func(c *contact) bool {
		return !links.Any(func(l *self.Link) bool { return l.Serial == c.link })
	})
	switch {
	case free != nil:
		*free = next
	case cs.rest == nil:
		cs.rest = &[]contact{next}
	default:
		*cs.rest = append(*cs.rest, next)
	}
}

// Contact returns the evidence that a link reaches the endpoint.
func (ep *Endpoint) Contact(l *self.Link) Contact {
	ips := ep.IPs
	if ep.IsAware() {
		ips = ep.Recorded()
	}
	found := Contact{Covers: l.Partition == ep.Partition && slices.ContainsFunc(ips, l.Covers)}
	if stored := ep.contacts.of(l.Serial); stored != nil {
		found.Heard = stored.heard
		found.Refused = stored.refused
	}
	return found
}

// LinkTo returns a link that is up and has the endpoint on-link, or nil. It prefers a link that has heard the endpoint.
func (ep *Endpoint) LinkTo(links self.Links) *self.Link {
	var found *self.Link
	for l := range links.Working(ep.Partition) {
		contact := ep.Contact(l)
		if contact.Heard || contact.Covers && found == nil {
			found = l
		}
	}
	return found
}

// IsOnLink reports whether one of the links, up or down, has the endpoint on-link.
func (ep *Endpoint) IsOnLink(links self.Links) bool {
	return links.Any(func(l *self.Link) bool { return ep.Contact(l).OnLink() })
}

// CutOff reports whether all our links to the endpoint are down.
func (ep *Endpoint) CutOff(links self.Links) bool {
	return ep.LinkTo(links) == nil && ep.IsOnLink(links)
}

// CoveredByAnother reports whether a link other than l covers an IP of the endpoint.
// A prefix then does not show which of the two is on the endpoint's rail.
func (ep *Endpoint) CoveredByAnother(l *self.Link, links self.Links) bool {
	return links.Any(func(other *self.Link) bool { return other != l && ep.Contact(other).Covers })
}

func (c *Cache) noteHeard(ep *Endpoint, by *self.Link) {
	c.setContact(ep, contact{link: by.Serial, heard: true})
}

func (c *Cache) setContact(ep *Endpoint, next contact) {
	stored := ep.contacts.of(next.link)
	switch {
	case stored == nil:
		ep.contacts.add(next, c.self.Links)
	case *stored != next:
		*stored = next
	default:
		return
	}
	c.Index.alter(ep)
}
