package probe

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// markedRound is the announcement that is also broadcast under Mark. It is a late one,
// so that only the peers that cannot hear the extended group have to act on it.
const markedRound = 2

// An announcementSeries is one link's current series of announcements. A new series ends the one before.
type announcementSeries struct {
	number    int
	startedAt mono.Time
	sentAt    mono.Time
	// changedAt is when the link's record last changed.
	changedAt mono.Time
}

// Announce starts a series of announcements on each link of a partition, for a record that is new.
func (s *Sender) Announce(partition hw.PKey) {
	for l := range s.self.Links.Working(partition) {
		s.stateOf(l).series.changedAt = s.now
		s.startSeries(l, s.now)
	}
}

// Reannounce starts a series for a record that peers should have already. It is in no hurry.
func (s *Sender) Reannounce(l *self.Link) { s.startSeries(l, s.now.Add(s.scatter())) }

// scatter returns a random delay, which keeps hosts out of step that have all seen the same event.
func (s *Sender) scatter() time.Duration {
	widest := min(time.Duration(s.Peers)*timers.ScatterPerPeer, timers.WidestScatter)
	return mono.Below(s.random, widest+1)
}

func (s *Sender) startSeries(l *self.Link, at mono.Time) {
	series := &s.stateOf(l).series
	series.number++
	series.startedAt = s.now
	earliest := series.sentAt.Add(timers.AnnouncementGap)
	s.scheduleAnnouncement(max(at, earliest), l, 0)
}

func (s *Sender) scheduleAnnouncement(at mono.Time, l *self.Link, round int) {
	series := &s.stateOf(l).series
	number := series.number
	s.agenda.At(at, func() {
		if l.Up() && series.number == number {
			s.announce(l, round)
		}
	})
}

// announce sends one announcement, and schedules the next if there is one.
func (s *Sender) announce(l *self.Link, round int) {
	series := &s.stateOf(l).series
	series.sentAt = s.now
	if !s.isSpokenFor(l) {
		s.multicast(l, wire.Message{Kind: wire.Announcement})
	}
	if ip := l.FirstIPv4(); s.Mark && round == markedRound && ip.IsValid() {
		s.sendStandard(l, l.Broadcast, wire.Message{Kind: wire.Announcement, SenderIP: ip})
	}

	var pause time.Duration
	switch {
	case round < len(timers.AnnouncementPauses):
		pause = timers.AnnouncementPauses[round]
	case s.changeMayBeUnheard(l):
		pause = timers.RejoiningPause
	default:
		return
	}
	// A change is announced at once, so the series has yet to be scattered.
	if round == 0 && series.changedAt >= series.startedAt {
		pause += s.scatter()
	}
	s.scheduleAnnouncement(s.now.Add(pause), l, round+1)
}

// changeMayBeUnheard reports whether a link's record has changed since an SM restart, and the link may still be out of its groups.
func (s *Sender) changeMayBeUnheard(l *self.Link) bool {
	restartedAt := l.RejoiningUntil.Add(-timers.Rejoin)
	return !l.Joined && l.Rejoining(s.now) && s.stateOf(l).series.changedAt >= restartedAt
}
