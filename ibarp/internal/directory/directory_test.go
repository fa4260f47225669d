package directory

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A port is the Directory of a host that has one port, and its clock.
type port struct {
	*Directory
	sa       *sahealth.Health
	now      mono.Time
	hasMoved bool
}

func newPort() *port {
	return &port{Directory: New(), sa: sahealth.New(rand.New(rand.NewPCG(1, 1))), now: mono.Time(time.Hour)}
}

func (p *port) wait(d time.Duration) { p.now = p.now.Add(d) }

// find is a new lookup's first pass.
func (p *port) find(lid hw.LID) Result {
	p.now++
	need := Requirement{Began: p.now, Refresh: timers.DefaultRefresh, HasMoved: func(hw.NodeRecord) bool { return p.hasMoved }}
	return p.Find(p.now, Question{LID: lid}, p.sa, need)
}

func TestWhenALIDIsAskedForAgain(t *testing.T) {
	for _, c := range []struct {
		name      string
		outcome   error
		then      func(*port)
		wantQuery bool
	}{
		{"a record is kept", nil, func(p *port) { p.wait(timers.DefaultRefresh - time.Second) }, false},
		{"for the refresh period", nil, func(p *port) { p.wait(timers.DefaultRefresh) }, true},
		{"or until the SM restarts", nil, func(p *port) { p.sa.SMRestarted(p.now + 1) }, true},
		{"or its port has another LID", nil, func(p *port) { p.hasMoved = true }, true},
		{"or it is flushed", nil, func(p *port) { p.Flush() }, true},
		{"no record is kept too", hw.ErrNoPath, func(p *port) { p.wait(time.Second) }, false},
		{"but only briefly", hw.ErrNoPath, func(p *port) { p.wait(timers.NoNodeRecord) }, true},
	} {
		p := newPort()
		p.Answered(p.now, p.find(7).Wait, hw.NodeRecord{GUID: 0x71, LID: 7}, c.outcome)
		c.then(p)
		result := p.find(7)
		if asks := result.Wait != nil; asks != c.wantQuery {
			t.Errorf("%s: got %+v", c.name, result)
		}
		if !c.wantQuery && !errors.Is(result.Err, c.outcome) {
			t.Errorf("%s: got error %v, want %v", c.name, result.Err, c.outcome)
		}
	}
}

func TestLookupsShareAQuery(t *testing.T) {
	p := newPort()
	first, second := p.find(7), p.find(7)
	if queries := p.Work(); len(queries) != 1 || first.Wait != second.Wait {
		t.Errorf("two lookups made %d queries", len(queries))
	}
}

func TestAScanOfAllLIDsIsCutOff(t *testing.T) {
	p := newPort()
	var last Result
	for lid := range hw.LID(queryBurst + 1) {
		last = p.find(1 + lid)
	}
	if queries := p.Work(); len(queries) != queryBurst || !errors.Is(last.Err, query.ErrBusy) {
		t.Errorf("%d queries, and the last lookup gave %v", len(queries), last.Err)
	}
}

func TestADroppedQuerySaysNothingOfTheSA(t *testing.T) {
	p := newPort()
	p.Answered(p.now, p.find(7).Wait, hw.NodeRecord{}, hw.ErrSASilent)
	if state := p.sa.State(p.now); state != sahealth.OK {
		t.Errorf("the SA's state is %d", state)
	}
}
