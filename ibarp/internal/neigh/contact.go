package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A contact is what one local link has found out about an endpoint.
type contact struct {
	link           self.LinkID
	heard, refused bool
}

// contacts keeps most endpoints small, which only one link has met.
type contacts struct {
	first contact
	rest  *[]contact
}

func (cs *contacts) all(yield func(*contact) bool) {
	for i, more := 0, yield(&cs.first); more && cs.rest != nil && i < len(*cs.rest); i++ {
		more = yield(&(*cs.rest)[i])
	}
}

// A Contact is the evidence that a local link reaches an endpoint. LIDs and GID
// prefixes are none, since separate rails repeat both.
type Contact struct {
	// Covers is set if the link's prefix covers an IP of the endpoint, and Heard if it has heard it send.
	Covers, Heard bool
	// Refused is set from the SA's "no records" until the link next hears the endpoint.
	Refused bool
}

// OnLink reports whether ARP should get through, whatever the SA says.
func (c Contact) OnLink() bool { return c.Covers || c.Heard }

// Reaches reports whether a connection should.
func (c Contact) Reaches() bool { return c.OnLink() && !c.Refused }

// Contact is worked out when it is wanted, so that a change to our links costs the cache nothing.
func (ep *Endpoint) Contact(l *self.Link) Contact {
	ips := ep.IPs
	if ep.Kind == Aware {
		ips = ep.Recorded()
	}
	found := Contact{Covers: l.Partition == ep.Partition && slices.ContainsFunc(ips, l.Covers)}
	for c := range ep.contacts.all {
		if c.link == l.Serial {
			found.Heard, found.Refused = c.heard, c.refused
		}
	}
	return found
}

// LinkTo returns a link that is up and has the endpoint on-link, or nil.
func (ep *Endpoint) LinkTo(links self.Links) (found *self.Link) {
	for l := range links.Working(ep.Partition) {
		if c := ep.Contact(l); c.Heard || c.Covers && found == nil {
			found = l
		}
	}
	return found
}

// CutOff reports whether it is only our own links that keep us from the endpoint.
func (ep *Endpoint) CutOff(links self.Links) bool {
	return ep.LinkTo(links) == nil && slices.ContainsFunc(links, func(l *self.Link) bool { return ep.Contact(l).OnLink() })
}

// SharesLID reports whether another port that a link reaches has the endpoint's LID, as
// virtual functions may. Only the SA knows what then tells them apart.
func (x *Index) SharesLID(ep *Endpoint, l *self.Link) bool {
	for other := range x.lids.holders(ep.LID) {
		if other.LID == ep.LID && other.Port() != ep.Port() && other.Live() && other.Contact(l).Reaches() {
			return true
		}
	}
	return ep.LID == l.Port.LID
}

// Through returns a file's endpoint as the SA has corrected it, by a path from l.
func (ep *Endpoint) Through(l *self.Link, p hw.Path) *Endpoint {
	routed := *ep
	routed.GID, routed.LID, routed.contacts = p.DGID, p.DLID, contacts{first: contact{link: l.Serial, heard: true}}
	return &routed
}

// setContact replaces what its link knew, or else what one knew that is gone.
func (c *Cache) setContact(ep *Endpoint, next contact) {
	var place *contact
	for old := range ep.contacts.all {
		if *old == next {
			return
		}
		if old.link == next.link || place == nil && !slices.ContainsFunc(c.self.Links, func(l *self.Link) bool { return l.Serial == old.link }) {
			place = old
		}
	}
	switch {
	case place != nil:
		*place = next
	case ep.contacts.rest == nil:
		ep.contacts.rest = &[]contact{next}
	default:
		*ep.contacts.rest = append(*ep.contacts.rest, next)
	}
	c.Index.alter(ep)
}

// PathAnswered takes the SA's word on a port: the LID at which a link reaches it, or zero for "no records".
func (c *Cache) PathAnswered(now mono.Time, from *self.Link, gid hw.GID, lid hw.LID, moved bool) {
	c.now = now
	for ep := range c.WithGID(gid, from.Partition) {
		known := ep.Contact(from)
		switch {
		case ep.Node == c.Local:
			continue
		case lid == 0 && known.Reaches():
			c.setContact(ep, contact{from.Serial, known.Heard, true})
			c.check(ep)
		case lid != 0 && ep.IsBare():
			c.setContact(ep, contact{link: from.Serial, heard: true}) // nothing else can show its subnet
		case lid != 0 && known.Refused:
			c.setContact(ep, contact{from.Serial, known.Heard, false})
		}
		if lid != 0 && ep.Kind == Aware && ep.LID != lid {
			c.Index.lids.set(ep, lid)
			ep.Node.rereadRecord(ep.Partition)
			c.Index.alter(ep)
			c.check(ep)
		}
		if lid != 0 && ep.LID == 0 {
			c.Index.lids.remember(ep, lid)
		}
		if moved {
			c.narrate(changed, ep.Node, "the SA gives "+gid.String()+" LID "+lid.String())
		}
	}
}
