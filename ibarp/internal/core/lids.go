package core

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/directory"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A lidSearch is one pass for the ports that have a LID. Each subnet gives out its own
// LIDs, so each is searched: in the cache, and then at its SA.
type lidSearch struct {
	*Lookup
	lid    hw.LID
	answer query.LIDAnswer
	// former has the endpoints that had the LID last, on the subnets where no port has it now.
	former []*neigh.Endpoint
	// err is this host's trouble with a subnet.
	err error
}

// LIDHolders makes a pass for the query's LID. If it finds no holder, it fails with ErrNotFound or with this host's trouble.
func (l *Lookup) LIDHolders() (query.LIDAnswer, error) {
	s := lidSearch{Lookup: l, lid: l.Target.LID}
	l.lease.DependOn(movedLIDs)
	subnets := s.subnets()
	if l.Waiting() {
		return query.LIDAnswer{}, nil // The SA has yet to say which of our ports share a subnet.
	}
	for _, links := range subnets {
		s.searchSubnet(links)
	}
	if l.Waiting() {
		return query.LIDAnswer{}, nil
	}
	for _, ep := range s.former {
		s.addFormer(s.holderFrom(ep))
	}

	isCutOff := len(subnets) == 1 && !s.canAskSA(subnets[0]) && !subnets[0].CanSend(self.AnyPartition)
	if s.answer.Vacant && isCutOff {
		s.err = query.ErrLinkDown
	}
	s.answer.Partial = len(subnets) > 1 && s.err != nil && !errors.Is(s.err, hw.ErrNoSAAccess)
	if len(s.answer.Holders) == 0 {
		return s.answer, cmp.Or[error](s.err, l.core.Ready(), query.ErrNotFound)
	}
	return s.answer, nil
}

// FormerHolders makes a pass for some ports that are said to have had the query's LID.
// It returns those that the SA does not show to be alive with another LID.
func (l *Lookup) FormerHolders(ports []hw.GUID) []query.LIDHolder {
	s := lidSearch{Lookup: l, lid: l.Target.LID}
	for _, port := range ports {
		s.addFormer(s.holderOn(l.through[0], port))
	}
	return s.answer.Holders
}

// subnets groups the scope's links by subnet.
func (s *lidSearch) subnets() []self.Links {
	var subnets []self.Links
	for _, link := range s.through {
		i := slices.IndexFunc(subnets, func(links self.Links) bool { return s.shareSubnet(askerOf(links), link) })
		if i < 0 {
			subnets = append(subnets, self.Links{link})
		} else {
			subnets[i] = append(subnets[i], link)
		}
	}
	return subnets
}

// askerOf returns the one of a subnet's links from which its SA is asked.
func askerOf(links self.Links) *self.Link {
	return cmp.Or(links.Find((*self.Link).Up), links[0])
}

// shareSubnet first gets Subnets the SA's word, where no other evidence can be had.
func (s *lidSearch) shareSubnet(a, b *self.Link) bool {
	c := s.core
	subnets := &c.Self.Subnets
	if !c.config.NoPaths && subnets.OnlySACanTell(a, b) {
		_, err := s.route(a, c.SA.peer(c.Cache.OwnEndpoint(b), a), s.pathRequirement())
		subnets.NotePath(a, b, err == nil)
	}
	return subnets.Same(a, b)
}

func (s *lidSearch) canAskSA(links self.Links) bool {
	return !s.core.config.NoPaths && askerOf(links).IsActive()
}

func (s *lidSearch) searchSubnet(links self.Links) {
	current, former := s.searchCache(links)
	for _, ep := range current {
		holder := s.holderFrom(ep)
		holder.Active = true
		s.add(holder)
	}
	if len(current) > 0 {
		return
	}
	if s.canAskSA(links) {
		holder, err := s.askSA(askerOf(links))
		if err == nil {
			s.add(holder)
			return
		}
		if !query.IsAbsent(err) {
			s.err = err
		}
	}
	s.answer.Vacant = true
	s.former = append(s.former, former...)
}

// searchCache returns the endpoints on a subnet that have lately advertised the LID, and those that had it by older word.
func (s *lidSearch) searchCache(links self.Links) (current, former []*neigh.Endpoint) {
	c := s.core
	for _, link := range links {
		own := c.Cache.OwnEndpoint(link)
		if link.IsActive() && link.Port.LID.SamePort(s.lid, link.Port.LMC) && !own.Traits().Guest {
			current = append(current, own)
		}
		for _, ep := range c.Cache.Index.WithLID(s.lid, link.Port.LMC) {
			s.lease.DependOn(view.Key(ep.Port()))
			mayBeOnSubnet := ep.Contact(link).OnLink() || !ep.IsOnLink(c.Self.Links)
			switch {
			case s.hasLatelyAdvertised(ep, link):
				s.lease.EndBy(ep.Heard.Add(c.config.Refresh))
				current = append(current, ep)
			case mayBeOnSubnet:
				former = append(former, ep)
			}
		}
	}
	return current, former
}

func (s *lidSearch) hasLatelyAdvertised(ep *neigh.Endpoint, to *self.Link) bool {
	speaksOnSubnet := ep.IsAware() && ep.Live() && ep.Contact(to).Heard
	isRecent := ep.Heard >= to.SA.SMRestartedAt && s.core.Now.Sub(ep.Heard) < s.core.config.Refresh
	return speaksOnSubnet && isRecent
}

func (s *lidSearch) askSA(from *self.Link) (query.LIDHolder, error) {
	c := s.core
	question := directory.Question{From: from.Port.ID, LID: s.lid}
	hasMoved := func(record hw.NodeRecord) bool { return s.hasMoved(record, from.Port.LMC) }
	need := directory.Requirement{Began: s.Began, Refresh: min(c.config.Refresh, timers.UnannouncedLID), HasMoved: hasMoved}
	result := c.SA.directory.Find(c.Now, question, from.SA, need)
	s.lease.EndBy(result.GoodUntil)
	if result.Wait != nil {
		s.waitFor(Awaited{NodeRecord: result.Wait}, result.WaitUntil)
	}
	if result.Err != nil {
		return query.LIDHolder{}, result.Err
	}
	record := result.Record
	s.confirmOwner(record.GUID)
	holder := s.holderOn(from, record.GUID)
	holder.Active = true
	holder.Type = record.Type
	holder.Description = record.Description
	holder.Endpoint.LID = record.LID
	holder.Endpoint.Device.Number = cmp.Or(holder.Endpoint.Device.Number, record.Number)
	return holder, nil
}

// confirmOwner checks the node whose record lists a port, since the port may be another host's by now.
func (s *lidSearch) confirmOwner(port hw.GUID) {
	ep := s.ownerOfPort(port, self.AnyPartition)
	if ep != nil && ep.Listed && ep.Live() {
		search := s.newNodeSearch()
		search.addAlone(ep)
		search.confirmAll()
	}
}

// hasMoved reports whether the cache knows a port by another LID than its NodeRecord has.
func (s *lidSearch) hasMoved(record hw.NodeRecord, usualLMC uint8) bool {
	for ep := range s.core.Cache.Index.OnPort(record.GUID) {
		if ep.LastLID != 0 && !ep.HadLID(record.LID, usualLMC) {
			return true
		}
	}
	return false
}

// holderOn describes a port on a link's subnet, with what the cache knows of it.
func (s *lidSearch) holderOn(link *self.Link, port hw.GUID) query.LIDHolder {
	holder := query.LIDHolder{GUID: port, Endpoint: query.Endpoint{GID: gidBeside(link, port), Kind: query.Static}}
	if ep := s.ownerOfPort(port, self.AnyPartition); ep != nil {
		holder = s.holderFrom(ep)
	}
	holder.Endpoint.LID = s.lid
	return holder
}

func (s *lidSearch) holderFrom(ep *neigh.Endpoint) query.LIDHolder {
	s.lease.DependOn(view.Key(ep.Node.GUID))
	criteria := s.criteria()
	e := describeChoice(choose.Choice{Endpoint: ep, Via: criteria.Via(ep), Offered: criteria.IPs(ep)})
	e.LID = ep.LastLID
	holder := query.LIDHolder{GUID: ep.Node.GUID, Endpoint: e}
	if ep.Listed {
		holder.Name = ep.Node.Name
	}
	return holder
}

// add lists each port once.
func (s *lidSearch) add(holder query.LIDHolder) {
	if !s.answer.Has(holder.Endpoint.Port()) {
		s.answer.Holders = append(s.answer.Holders, holder)
	}
}

// addFormer leaves out a port that the SA shows to be alive with another LID, or outside the scope.
func (s *lidSearch) addFormer(holder query.LIDHolder) {
	port := holder.Endpoint.Port()
	if s.answer.Has(port) {
		return
	}
	route, from, err := portSearch{s.Lookup}.routeToPort(query.Port{GUID: port}, s.core.Self.Links)
	if err == nil && !route.Stale {
		stillHasIt := slices.Contains(s.through, from) && route.Path.DLID.SamePort(s.lid, from.Port.LMC)
		if !stillHasIt {
			return
		}
	}
	s.add(holder)
}
