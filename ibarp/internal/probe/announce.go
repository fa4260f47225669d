package probe

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// announcementGap merges a burst of changes.
	announcementGap = 20 * time.Millisecond
	// markedRound is the announcement that is also broadcast under Mark: a late one,
	// so that only the peers that cannot hear the extended group have to act on it.
	markedRound = 2
	// rejoiningPause parts the repeats of a new record while our port may be out of its groups.
	// Peers that were out of theirs know it, and check before they trust us again.
	rejoiningPause = 15 * time.Second
)

// announcementPauses outlast the time that a port usually takes to join its groups.
var announcementPauses = []time.Duration{150 * time.Millisecond, 450 * time.Millisecond, 900 * time.Millisecond, 1500 * time.Millisecond}

// Announce starts a series of announcements on each link of a partition, for a record that is new.
func (s *sender) Announce(now mono.Time, partition hw.PKey) {
	s.now = now
	for l := range s.self.Links.Working(partition) {
		s.debtOf(l).changedAt = now
		s.startSeries(l, now)
	}
}

// Reannounce starts one for a record that peers should have, and so is in no hurry.
func (s *sender) Reannounce(now mono.Time, l *self.Link) {
	s.now = now
	s.startSeries(l, now.Add(s.scatter()))
}

// scatter keeps hosts out of step that have all seen the same event.
func (s *sender) scatter() time.Duration {
	const perPeer, widest = 500 * time.Microsecond, 900 * time.Millisecond
	return rand.N(min(time.Duration(s.Peers)*perPeer, widest) + 1)
}

func (s *sender) startSeries(l *self.Link, at mono.Time) {
	d := s.debtOf(l)
	d.series, d.startedAt = d.series+1, s.now
	s.announceAt(max(at, d.announcedAt.Add(announcementGap)), l, d.series, 0)
}

func (s *sender) announceAt(due mono.Time, l *self.Link, series, round int) {
	s.agenda.At(due, func() {
		if !l.Up() || s.debtOf(l).series != series {
			return
		}
		d := s.debtOf(l)
		if d.announcedAt = s.now; !s.isSpokenFor(l) {
			s.multicast(l, wire.Announcement, nil)
		}
		if ip := l.SourceIPv4(netip.Addr{}); s.Mark && round == markedRound && ip.IsValid() {
			s.sendStandard(l, l.Broadcast, wire.Message{Kind: wire.Announcement, SenderIP: ip})
		}
		pause := rejoiningPause
		if round < len(announcementPauses) {
			pause = announcementPauses[round]
		} else if l.Joined || !l.Rejoining(s.now) || d.changedAt < l.RejoiningUntil.Add(-self.RejoinTime) {
			return
		}
		if round == 0 && d.changedAt >= d.startedAt {
			pause += s.scatter()
		}
		s.announceAt(s.now.Add(pause), l, series, round+1)
	})
}
