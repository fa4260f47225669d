package core

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/directory"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// movedLIDs changes whenever a peer's LID does, since that casts doubt on the LIDs that nobody advertises.
const movedLIDs view.Key = 0

// An SA holds what the subnet administrators have said, and passes their answers to the other parts.
type SA struct {
	core *Core
	// tables has the paths from each local port.
	tables    []*paths.Table
	directory *directory.Directory
}

// SANews is an outcome of a query that is worth a line in the log.
type SANews struct {
	paths.News
	From *self.Link
	// DGID is the destination, if the query was for a path.
	DGID hw.GID
}

// Table returns the paths from a link's port.
func (s *SA) Table(l *self.Link) *paths.Table {
	for _, t := range s.tables {
		if t.SA == l.SA {
			return t
		}
	}
	t := paths.New(l.Port.ID, l.Addr.GID, l.SA, s.core.config.Paths, &s.core.work.Paths)
	s.tables = append(s.tables, t)
	return t
}

// linksOf returns the links on the port whose SA this is.
func (s *SA) linksOf(sa *sahealth.Health) self.Links {
	return s.core.Self.Links.Filter(func(l *self.Link) bool { return l.SA == sa })
}

func (s *SA) resetPaths() {
	for _, t := range s.tables {
		t.Reset(s.core.config.Paths)
	}
}

// followLinks brings each port's table up to date, and drops those of the ports that are gone.
func (s *SA) followLinks() {
	for _, l := range s.core.Self.Links {
		l.SA.Off = s.core.config.NoPaths
		table := s.Table(l)
		table.LID = l.Port.LID
		table.LMC = l.Port.LMC
		s.askOwnMTU(l)
	}
	var kept []*paths.Table
	for _, t := range s.tables {
		if len(s.linksOf(t.SA)) > 0 {
			kept = append(kept, t)
		} else {
			t.Reset(paths.Singly) // This cancels its queries.
		}
	}
	s.tables = kept
}

func destOf(ep *neigh.Endpoint) paths.Dest { return paths.Dest{GID: ep.GID, Partition: ep.Partition} }

// peer describes an endpoint to the Table of a link.
func (s *SA) peer(ep *neigh.Endpoint, from *self.Link) paths.Peer {
	traits := ep.Traits()
	peer := paths.Peer{Dest: destOf(ep), PKey: from.PKey, LMC: max(traits.LMC, from.Port.LMC)}
	if ep.IsAware() && ep.Node != s.core.Cache.Local {
		peer.LID = ep.LID
		peer.MTU = traits.MTU
		peer.Rate = traits.Rate
		peer.Virtual = traits.Virtual
		peer.Derivable = s.isDerivable(ep, from)
	}
	return peer
}

func (s *SA) isDerivable(ep *neigh.Endpoint, from *self.Link) bool {
	if !ep.Live() || !from.Up() {
		return false
	}
	contact := ep.Contact(from)
	isOnOurSubnet := contact.Heard || contact.Covers && !ep.CoveredByAnother(from, s.core.Self.Links)
	lidIsRecent := ep.Heard >= from.SA.SMRestartedAt
	return isOnOurSubnet && lidIsRecent && !s.core.Cache.Index.SharesLID(ep, from)
}

// follow deletes the paths that the cache's changes have made wrong or useless.
func (s *SA) follow(changes *neigh.Changes) {
	for _, advertised := range changes.Advertised {
		for _, l := range s.core.Self.Links {
			if l.Partition == advertised.Partition {
				movedOnThisRail := advertised.Moved && advertised.Contact(l).OnLink()
				s.learnLID(l, advertised.Endpoint, advertised.LID, movedOnThisRail, advertised.WasDead)
			}
		}
	}
	for _, ep := range changes.Gone {
		// Containers share a port, and so its paths.
		sharers := slices.Collect(s.core.Cache.WithGID(ep.GID, ep.Partition))
		portIsActive := func(ep *neigh.Endpoint) bool { return ep.Live() || ep.IsBare() }
		if slices.ContainsFunc(sharers, portIsActive) {
			continue
		}
		for _, t := range s.tables {
			t.Forget(destOf(ep))
		}
	}
}

func (s *SA) learnLID(from *self.Link, ep *neigh.Endpoint, lid hw.LID, moved, wasDead bool) {
	peer := paths.Peer{Dest: destOf(ep), LID: lid, LMC: max(ep.Traits().LMC, from.Port.LMC)}
	if hasMoved := s.Table(from).Learn(s.core.Now, peer, moved, wasDead); hasMoved {
		s.core.Versions.Change(movedLIDs)
	}
}

// try finds out how a link's SA stands.
func (s *SA) try(l *self.Link) {
	if l.Up() {
		s.Table(l).TrySA(s.core.Now, l.PKey)
	}
}

func (s *SA) due() mono.Time {
	due := mono.Never
	for _, l := range s.core.Self.Links {
		if l.TrialAt != 0 {
			due = min(due, l.TrialAt)
		}
	}
	for _, t := range s.tables {
		due = min(due, t.Partitions.Due())
	}
	return due
}

// tick tries the SA on the links that wait for a new SM to begin its work. It also frees old tables.
func (s *SA) tick() {
	c := s.core
	for _, t := range s.tables {
		t.Partitions.Tick(c.Now)
	}
	for _, l := range c.Self.Links {
		if l.TrialAt != 0 && l.TrialAt <= c.Now {
			l.ScheduleNextTrial(c.Now, c.random)
			s.try(l)
		}
	}
}

// PathCancelled ends a query that has no outcome.
func (s *SA) PathCancelled(f *paths.Fetch) {
	s.core.advance(Awaited{Path: f})
	f.Table.Drop(f)
}

// PathAnswered takes the outcome of a query for a path.
func (s *SA) PathAnswered(f *paths.Fetch, record hw.Path, err error) {
	c := s.core
	c.advance(Awaited{Path: f})
	ep := c.Cache.AnyWithGID(f.Dest.GID, f.Dest.Partition)
	askers := s.askersOf(f.Table, f.Dest)
	if ep == nil || len(askers) == 0 {
		f.Table.PeerIsGone(f)
		return
	}
	peer := s.peer(ep, askers[0])
	news := f.Table.Answered(c.Now, f, peer, record, err)
	s.followPath(f.Table, peer, news)
	if f.Dest.GID == f.Table.SGID && news.LID != 0 {
		s.advertiseMTU(askers, record.MTU)
	}
}

// askersOf returns the links whose path to a port a table holds.
func (s *SA) askersOf(t *paths.Table, to paths.Dest) self.Links {
	return s.linksOf(t.SA).Filter(func(l *self.Link) bool { return l.In(to.Partition) })
}

// followPath passes on what the SA has said of a path, whether singly or in its table.
func (s *SA) followPath(t *paths.Table, peer paths.Peer, news paths.News) {
	c := s.core
	s.followHealth(t.SA, news, peer.GID)
	lid := news.LID
	if peer.Has(lid) {
		lid = peer.LID
	}
	for _, from := range s.askersOf(t, peer.Dest) {
		switch {
		case news.Refused:
			c.Cache.NoPath(from, peer.GID)
		case lid != 0:
			c.Cache.PathFound(from, peer.GID, lid)
		}
	}
	c.Versions.Change(view.Key(peer.GID.GUID()))
	if news.Moved || news.Mismatch {
		c.Versions.ChangeAll()
	}
}

// TableAnswered takes the outcome of a query for the SA's whole table.
func (s *SA) TableAnswered(f *paths.Fetch, table *paths.SATable, err error) {
	news := f.Table.SATableAnswered(s.core.Now, f, table, s.core.maxPathAge(), err)
	s.followHealth(f.Table.SA, news, hw.GID{})
}

// SizeAnswered takes the outcome of a query for the subnet's size. The LID is the highest that is in use, or zero.
func (s *SA) SizeAnswered(f *paths.Fetch, highest hw.LID, err error) {
	f.Table.SizeAnswered(s.core.Now, f, highest, err)
}

// advertisesMTU reports whether our record should have our ports' MTUs. Only deriving needs them,
// so other hosts spare the SA the query, and their peers a second announcement.
func (s *SA) advertisesMTU() bool { return s.core.config.Paths == paths.Derive }

func (s *SA) askOwnMTU(l *self.Link) {
	if s.advertisesMTU() && l.Up() && l.Port.MTU == 0 {
		s.Table(l).AskOwnMTU(s.core.Now, l.PKey)
	}
}

func (s *SA) advertiseMTU(links self.Links, mtu hw.MTU) {
	for _, l := range links {
		if s.advertisesMTU() && l.PathMTU != mtu {
			s.core.apply(s.core.Self.SetPathMTU(l, mtu))
		}
	}
}

// NodeRecordAnswered takes the outcome of a query for a LID's holder. The cache hears of it
// too, or a host that died before it could announce its new LID would lose that LID.
func (s *SA) NodeRecordAnswered(f *directory.Fetch, record hw.NodeRecord, err error) {
	c := s.core
	c.advance(Awaited{NodeRecord: f})
	news := s.directory.Answered(c.Now, f, record, err)
	s.followHealth(f.SA, paths.News{News: news}, hw.GID{})
	if err != nil || !news.Answered {
		return
	}
	for _, l := range s.linksOf(f.SA) {
		for ep := range c.Cache.WithGID(gidBeside(l, record.GUID), l.Partition) {
			s.learnLID(l, ep, record.LID, false, false)
		}
		c.Cache.LIDFound(l, record.GUID, record.LID)
	}
}

// ProbeAnswered takes the outcome of a query that was made beside the cache, at askedAt.
func (s *SA) ProbeAnswered(port hw.PortID, askedAt mono.Time, err error) {
	if sa := s.Health(port); sa != nil {
		news := sa.Record(s.core.Now, askedAt, err)
		s.followHealth(sa, paths.News{News: news}, hw.GID{})
	}
}

// Health returns the health of a local port's SA, or nil if there is no such port.
func (s *SA) Health(port hw.PortID) *sahealth.Health {
	l := s.core.Self.Links.Find(func(l *self.Link) bool { return l.Port.ID == port })
	if l == nil {
		return nil
	}
	return l.SA
}

// followHealth tells a port's links, and the log, what an outcome has shown of their SA.
func (s *SA) followHealth(sa *sahealth.Health, news paths.News, dgid hw.GID) {
	c := s.core
	links := s.linksOf(sa)
	for _, l := range links {
		if news.SpokeAgain {
			l.SAWasSilentUntil(news.SilentUntil)
		}
		if news.Answered {
			l.SMWorks(c.Now)
			s.askOwnMTU(l) // An earlier query may have found the SA away.
		}
	}
	if news.SpokeAgain {
		c.Versions.ChangeAll()
	}
	healthChanged := news.FellSilent || news.SpokeAgain
	isWorthLogging := healthChanged || news.Declined != nil || news.NoTable != nil || news.Mismatch
	if isWorthLogging && len(links) > 0 {
		c.work.SANews = append(c.work.SANews, SANews{News: news, From: links[0], DGID: dgid})
	}
}
