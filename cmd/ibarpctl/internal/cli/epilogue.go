package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/explain"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/past"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// This file tells, at the end of "explain", what happened to the ports that the notes have named.

const (
	// With --at, only the events within this time of it count.
	storyPeriod = time.Hour
	maxStories  = 20
	// maxNamed bounds the memory that a log of made-up IDs can take.
	maxNamed = 1 << 18
)

// namedPorts gathers what the notes have named.
type namedPorts struct {
	ports map[hw.GUID]record.Port
	// hosts has those that a note has named without a port, as for an IP.
	hosts map[string]bool
}

func newNamedPorts() namedPorts {
	return namedPorts{ports: map[hw.GUID]record.Port{}, hosts: map[string]bool{}}
}

func (n namedPorts) add(note explain.Note) {
	if len(n.ports)+len(n.hosts) >= maxNamed {
		return
	}
	for _, port := range note.All() {
		if port.IP.IsValid() && port.Node != "" {
			n.hosts[port.Node] = true
		} else if port.Type == "" {
			n.ports[port.GID.GUID()] = port
		}
	}
}

// printEpilogue writes a line to standard error for each named port that has had trouble. If none has, it gives the ports' cables.
func (a *app) printEpilogue(ctx context.Context, t *timeline, named namedPorts) {
	if !t.hasSocket || len(named.ports)+len(named.hosts) == 0 {
		return
	}
	stories := past.Stories(t.events, func(e *api.Event) bool {
		_, isNamedPort := named.ports[e.GUID]
		isNear := t.at.IsZero() || e.Time.Sub(t.at).Abs() <= storyPeriod
		return isNear && (isNamedPort || named.hosts[e.Name])
	})
	cables, _ := a.fetchCables(ctx) // The stories are worth telling without them.

	var lines []string
	for _, story := range stories {
		clauses := story.Clauses()
		if cable := cables[story.GUID]; cable != nil {
			clauses = append(clauses, "is cabled to "+cableText(cable))
		}
		lines = append(lines, portName(asRecord(explain.ID{}, story.Port))+" "+strings.Join(clauses, "; "))
	}
	if len(stories) == 0 {
		lines = cableLines(named, cables)
	}
	if len(stories) == 0 && len(t.events) > 0 {
		a.warn("the history shows no trouble on the ports that the notes name, %s", t.storyTime())
	}
	for _, line := range lines[:min(len(lines), maxStories)] {
		a.warn("%s", line)
	}
	if len(lines) > maxStories {
		a.warn("%d more ports are left out: see \"ibarpctl flaps\" and \"ibarpctl lookup\"", len(lines)-maxStories)
	}
}

func cableLines(named namedPorts, cables map[hw.GUID]*api.Cable) []string {
	var lines []string
	for guid, port := range named.ports {
		if cable := cables[guid]; cable != nil {
			lines = append(lines, portName(port)+" is cabled to "+cableText(cable))
		}
	}
	slices.Sort(lines)
	return lines
}

// storyTime says which time the stories cover.
func (t *timeline) storyTime() string {
	if t.at.IsZero() {
		return "since it began at " + past.Format(t.events[0].Time)
	}
	return "within an hour of " + past.Format(t.at)
}
