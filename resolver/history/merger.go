package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// eventsPerSubject is how many events of one port or host are stored singly in each mergePeriod.
	eventsPerSubject = 10
	// maxSubjects bounds the merger's memory, and so what a flood of made-up ports can store in each period.
	maxSubjects = 1 << 16
)

// A merger keeps one flapping port from pushing the rest out of the history. Once a
// port has had its share, all its further events of one type are stored as one, with their count.
type merger struct {
	stored map[hw.GUID]int
	merged map[mergeKey]api.Event
}

type mergeKey struct {
	subject hw.GUID
	what    api.EventType
	// detail keeps a host's pools apart, and a port's IPs.
	detail string
}

// admit reports whether an event is to be stored now. If not, take returns it later.
func (m *merger) admit(e api.Event) bool {
	if m.stored == nil {
		m.newPeriod()
	}
	subject := cmp.Or(e.GUID, e.Node)
	count, isKnown := m.stored[subject]
	switch {
	case subject == 0:
		return true
	case !isKnown && len(m.stored) >= maxSubjects:
		return e.Type != api.PortSeen
	case count < eventsPerSubject:
		m.stored[subject]++
		return true
	}
	m.merge(subject, e)
	return false
}

func (m *merger) merge(subject hw.GUID, e api.Event) {
	key := mergeKey{subject: subject, what: e.Type}
	if e.Type == api.MemberJoined || e.Type == api.MemberLeft {
		key.detail = e.Old + e.New
	}
	if len(e.IPs) > 0 && len(m.merged) < maxSubjects {
		key.detail = fmt.Sprint(e.IPs, e.PKey)
	}
	if earlier, exists := m.merged[key]; exists {
		e.Count = earlier.Times() + e.Times()
		e.Old = earlier.Old
		e.After = cmp.Or(earlier.After, earlier.Time)
	}
	m.merged[key] = e
}

// take returns the merged events, oldest first.
func (m *merger) take() []api.Event {
	events := slices.SortedFunc(maps.Values(m.merged), func(a, b api.Event) int { return cmp.Compare(a.Number, b.Number) })
	clear(m.merged)
	return events
}

// newPeriod gives every subject a new share. It must follow take.
func (m *merger) newPeriod() {
	m.stored = map[hw.GUID]int{}
	m.merged = map[mergeKey]api.Event{}
}
