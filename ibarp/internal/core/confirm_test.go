package core

import (
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// A pair is an asker and its only peer, on a subnet that has fallen quiet.
type pair struct {
	*subnet
	asker, peer *host
	query       query.Query
}

// newPair returns a pair whose asker has just had an answer from its peer.
func newPair(t *testing.T, peerKind query.Kind) *pair {
	p := &pair{subnet: newSubnet(t, 1)}
	p.asker = p.addAware()
	if peerKind == query.Aware {
		p.peer = p.addAware()
	} else {
		p.peer = p.addLegacy()
	}
	p.run(time.Minute)
	p.query = byIP(p.peer)
	p.mustServe()
	return p
}

func (p *pair) mustServe() {
	p.t.Helper()
	answer, err := p.asker.lookup(p.query)
	if err != nil || len(answer.Endpoints) != 1 {
		p.t.Fatalf("the peer has %d endpoints, %v", len(answer.Endpoints), err)
	}
}

// changeInterface reports a change to the asker's interface.
func (p *pair) changeInterface(change func(*hw.Interface)) {
	change(&p.asker.iface)
	p.asker.step(func(c *Core) { c.SetInterfaces([]hw.Interface{p.asker.iface}) })
}

// grade returns the worst grade of the facts on which the peer's endpoint rests, and asks nothing.
func (p *pair) grade() grade {
	worst := fresh
	p.asker.step(func(c *Core) {
		lookup := c.NewLookup(p.query, view.NewLease())
		if err := lookup.Begin(); err != nil {
			p.t.Fatal(err)
		}
		search := lookup.newNodeSearch()
		search.gather()
		ep := search.endpoints[0]
		c.Cache.ApplyAgeing(ep)
		for _, f := range search.factsOf(ep, search.criteria.Via(ep)) {
			worst = max(worst, search.gradeOf(f))
		}
	})
	return worst
}

var bothKinds = []query.Kind{query.Aware, query.Legacy}

// gradeRows has a row for each case of gradeOf.
var gradeRows = []struct {
	name    string
	kinds   []query.Kind
	prepare func(*pair)
	want    grade
}{
	{"within the window", bothKinds, func(p *pair) { p.run(time.Second) }, fresh},
	{"settled during this lookup", bothKinds, func(p *pair) {
		p.query.Recheck = true
		answer, _ := p.asker.lookup(p.query)
		p.query.Began = answer.Began
	}, fresh},

	{"the window is nearly over", bothKinds, func(p *pair) { p.run(timers.NarrowestWindow - 100*time.Millisecond) }, due},
	{"an engine's word predates an SM restart", []query.Kind{query.Aware}, func(p *pair) {
		p.changeInterface(func(i *hw.Interface) { i.Port.Reregistrations++ })
	}, due},

	{"the window is over", bothKinds, func(p *pair) { p.run(timers.NarrowestWindow) }, overdue},

	{"twice the refresh period has passed", bothKinds, func(p *pair) { p.run(2 * refresh) }, expired},
	{"the query says Recheck", bothKinds, func(p *pair) { p.query.Recheck = true }, expired},
	{"our link has been down since", bothKinds, func(p *pair) {
		p.changeInterface(func(i *hw.Interface) { i.Carrier = false })
		p.changeInterface(func(i *hw.Interface) { i.Carrier = true })
	}, expired},
	{"the engine has said goodbye", []query.Kind{query.Aware}, func(p *pair) {
		p.peer.step((*Core).Stop)
		p.peer.core = nil
		p.run(time.Millisecond)
	}, expired},
	{"a kernel was only overheard", []query.Kind{query.Legacy}, func(p *pair) {
		p.peer = p.addLegacy()
		p.query = byIP(p.peer)
		announcement := wire.Message{Kind: wire.Announcement, Sender: p.peer.iface.Addr, SenderIP: p.peer.ip()}
		p.asker.receive(announcement.Append(nil), hw.Broadcast)
	}, expired},

	{"a check has gone unanswered", bothKinds, func(p *pair) {
		p.peer.cutOff = true
		p.run(timers.NarrowestWindow)
		p.asker.start(p.query)
		p.run(timers.Lookup)
	}, absent},
}

// A conduct is what a lookup does in its first pass.
type conduct struct{ asks, waits bool }

func TestEachRowOfTheGrades(t *testing.T) {
	conducts := map[grade]conduct{
		fresh:   {},
		due:     {asks: true},
		overdue: {asks: true, waits: true},
		expired: {asks: true, waits: true},
		// The peer is all that the lookup could serve.
		absent: {asks: true, waits: true},
	}
	for _, row := range gradeRows {
		for _, kind := range row.kinds {
			t.Run(row.name+"/"+kind.String(), func(t *testing.T) {
				p := newPair(t, kind)
				row.prepare(p)
				if got := p.grade(); got != row.want {
					t.Fatalf("the grade is %d, want %d", got, row.want)
				}
				lookup := p.asker.start(p.query)
				got := conduct{asks: p.asker.core.Prober.Len() > 0, waits: !lookup.done}
				if got != conducts[row.want] {
					t.Errorf("the lookup does %+v, want %+v", got, conducts[row.want])
				}
			})
		}
	}
}

// After an SM restart, the peer's silence proves nothing. That is where overdue and expired differ.
func TestOnlyAnOverdueFactOutlastsACheckThatCannotTell(t *testing.T) {
	for _, kind := range bothKinds {
		for age, wantEndpoints := range map[time.Duration]int{timers.NarrowestWindow: 1, 2 * refresh: 0} {
			p := newPair(t, kind)
			p.run(age)
			p.changeInterface(func(i *hw.Interface) { i.Port.Reregistrations++ })
			p.peer.cutOff = true
			answer, err := p.asker.lookup(p.query)
			isOwnTrouble := err != nil && !query.IsAbsent(err)
			if len(answer.Endpoints) != wantEndpoints || isOwnTrouble != (wantEndpoints == 0) {
				t.Errorf("%v peer, heard %v ago: %d endpoints, %v", kind, age, len(answer.Endpoints), err)
			}
		}
	}
}

// Two of our links cover the peer's IP. Only the link that hears the peer shows which rail it is on.
func TestAFactIsOverdueWhileOurLinkToItIsAGuess(t *testing.T) {
	p := newPair(t, query.Aware)
	otherRail := p.asker.iface
	otherRail.ID = 2
	otherRail.Name = "ib1"
	otherRail.Addr.GID = hw.NewGID(hw.DefaultPrefix, 0x99)
	p.asker.step(func(c *Core) { c.SetInterfaces([]hw.Interface{p.asker.iface, otherRail}) })
	p.query.Recheck = true
	p.mustServe()
	p.query.Recheck = false
	p.run(timers.RepliesSpread)

	p.asker.step(func(c *Core) {
		lookup := c.NewLookup(p.query, view.NewLease())
		if err := lookup.Begin(); err != nil {
			t.Fatal(err)
		}
		ep := c.Cache.Index.Holder(p.peer.ip(), hw.DefaultPKey)
		heard := lookup.gradeOf(lookup.endpointFact(ep, c.Self.Links[0]))
		guessed := lookup.gradeOf(lookup.endpointFact(ep, c.Self.Links[1]))
		if heard != fresh || guessed != overdue {
			t.Errorf("the grade is %d by the link that has heard the peer, and %d by the other", heard, guessed)
		}
	})
}
