package probe

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// maxReports bounds the reports that wait, and those that are remembered. The window covers any that are dropped.
const maxReports = 16384

// A relay passes the SM's reports on to the extended group, so that only a few hosts need to subscribe.
// It merges those that come together, and leaves out those that another subscriber has passed on.
type relay struct {
	sender *Sender
	// recent has the last report of each port, so that its copies can be told from news.
	recent    map[hw.GUID]recentReport
	waiting   []hw.Trap
	scheduled bool
	sentAt    mono.Time
}

type recentReport struct {
	at        mono.Time
	inService bool
}

// ReportFromSA takes a report that this host has subscribed to. It returns false for a copy.
func (p *Prober) ReportFromSA(trap hw.Trap) (isNews bool) {
	r := &p.relay
	isNews = r.note(trap)
	if isNews && len(r.waiting) < maxReports {
		r.waiting = append(r.waiting, trap)
		r.schedule()
	}
	return isNews
}

// ReportFromPeer takes a report that another node has passed on. It returns false for a copy.
func (p *Prober) ReportFromPeer(trap hw.Trap) (isNews bool) {
	r := &p.relay
	if at := slices.Index(r.waiting, trap); at >= 0 {
		r.waiting = slices.Delete(r.waiting, at, at+1)
		return false
	}
	return r.note(trap)
}

func (r *relay) note(trap hw.Trap) (isNews bool) {
	now := r.sender.now
	last, isKnown := r.recent[trap.Port]
	if isKnown && last.inService == trap.InService && now.Sub(last.at) < timers.ReportCopies {
		return false
	}
	if r.recent == nil || len(r.recent) >= maxReports {
		r.recent = map[hw.GUID]recentReport{}
	}
	r.recent[trap.Port] = recentReport{at: now, inService: trap.InService}
	return true
}

// schedule waits for a random time, in which the rest of a burst can come, or another subscriber can speak.
func (r *relay) schedule() {
	if r.scheduled || len(r.waiting) == 0 {
		return
	}
	s := r.sender
	r.scheduled = true
	earliest := max(s.now, r.sentAt.Add(timers.RelayGap))
	s.agenda.At(earliest.Add(mono.Below(s.random, timers.RelaySpread)), func() {
		r.scheduled = false
		r.send()
		r.schedule()
	})
}

// send passes on as many reports as fit one message. They go to every subnet, since a port
// with no IPoIB interface is used by hosts that talk on another rail.
func (r *relay) send() {
	s := r.sender
	count := min(len(r.waiting), s.room()/wire.ReportSize)
	if count == 0 {
		return
	}
	batch := slices.Clone(r.waiting[:count])
	r.waiting = r.waiting[count:]
	r.sentAt = s.now
	for l := range s.self.Links.Working(self.AnyPartition) {
		if !s.isSpokenFor(l) {
			s.multicast(l, wire.Message{Kind: wire.Announcement, Reports: batch})
		}
	}
}
