package past

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A Story sums up what has gone wrong with one port.
type Story struct {
	Port
	downs    int
	lastDown time.Time
	isDown   bool
	// lidMove and rateChange are the last of their types, or nil.
	lidMove, rateChange *api.Event
}

// Stories returns the story of each port that has one, with the most downs first. It counts only the events that pass a test.
func Stories(events []api.Event, counts func(*api.Event) bool) []*Story {
	byPort := map[hw.GUID]*Story{}
	for i := range events {
		e := &events[i]
		isChange := (e.Type == api.LIDMoved || e.Type == api.RateChanged) && e.Old != ""
		isTrouble := e.Type == api.PortDown || isChange
		// A port's return belongs to its story, however late it comes.
		isBack := e.Type == api.PortUp && byPort[e.GUID] != nil
		isPart := isBack || isTrouble && counts(e)
		if !isPart {
			continue
		}
		if byPort[e.GUID] == nil {
			byPort[e.GUID] = new(Story)
		}
		byPort[e.GUID].add(e)
	}
	return slices.SortedFunc(maps.Values(byPort), func(a, b *Story) int {
		return cmp.Or(cmp.Compare(b.downs, a.downs), cmp.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID))
	})
}

func (s *Story) add(e *api.Event) {
	s.Port = portOf(e)
	switch e.Type {
	case api.PortDown:
		s.downs += e.Times()
		s.lastDown = e.Time
		s.isDown = true
	case api.PortUp:
		s.isDown = false
	case api.LIDMoved:
		s.lidMove = e
	case api.RateChanged:
		s.rateChange = e
	}
}

// Clauses tells the story, in clauses whose subject is the port.
func (s *Story) Clauses() []string {
	var clauses []string
	if s.downs > 0 {
		clauses = append(clauses, s.downsClause())
	}
	if e := s.lidMove; e != nil {
		clauses = append(clauses, fmt.Sprintf("got LID %s in place of %s at %s", e.New, e.Old, Format(e.Time)))
	}
	if e := s.rateChange; e != nil {
		clauses = append(clauses, fmt.Sprintf("changed from %s to %s Gb/s at %s", e.Old, e.New, Format(e.Time)))
	}
	return clauses
}

func (s *Story) downsClause() string {
	clause := "went down at " + Format(s.lastDown)
	if s.downs > 1 {
		clause = fmt.Sprintf("went down %d times, last at %s", s.downs, Format(s.lastDown))
	}
	if s.isDown {
		return clause + ", and stayed down"
	}
	return clause + ", and came back"
}
