package past

import (
	"cmp"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A Filter chooses the events that concern some targets.
type Filter struct {
	targets map[query.Target]bool
}

// NewFilter returns a Filter for targets. With no targets, it passes every event.
func NewFilter(targets []query.Target) Filter {
	f := Filter{targets: map[query.Target]bool{}}
	for _, target := range targets {
		f.targets[target] = true
	}
	return f
}

// Learn widens the filter to the host that an event shows to have one of the target IPs.
// Only the event in which a port takes an IP has that IP, but the user means all the host's events.
func (f Filter) Learn(e *api.Event) {
	for _, ip := range e.IPs {
		if !f.targets[query.Target{IP: ip}] {
			continue
		}
		if e.Name != "" {
			f.targets[query.Target{Name: e.Name}] = true
		} else {
			f.targets[query.Target{GUID: e.GUID}] = true
		}
	}
}

// Passes reports whether an event concerns a target. So does any event that tells of a gap in the history.
func (f Filter) Passes(e *api.Event) bool {
	return len(f.targets) == 0 || IsAboutGap(e) || slices.ContainsFunc(subjectsOf(e), f.has)
}

func (f Filter) has(target query.Target) bool { return !target.IsZero() && f.targets[target] }

// IsAboutGap reports whether an event says when the server was not listening.
func IsAboutGap(e *api.Event) bool {
	return e.Type == api.ServerStarted || e.Type == api.ServerStopped || e.Type == api.EventsLost
}

func subjectsOf(e *api.Event) []query.Target {
	subjects := []query.Target{{Name: e.Name}, {GUID: e.Node}, {GUID: e.GUID}, {LID: e.LID}, {LID: oldLID(e)}}
	for _, ip := range e.IPs {
		subjects = append(subjects, query.Target{IP: ip})
	}
	if e.Type == api.MemberJoined || e.Type == api.MemberLeft {
		subjects = append(subjects, query.Target{Pool: cmp.Or(e.New, e.Old)})
	}
	return subjects
}

// oldLID returns the LID that an event's port has lost, or zero.
func oldLID(e *api.Event) hw.LID {
	if e.Type != api.LIDMoved {
		return 0
	}
	lid, _ := hw.ParseLID(e.Old) // A port that had no LID gives zero.
	return lid
}
