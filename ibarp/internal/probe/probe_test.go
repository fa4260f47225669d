package probe

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const start = mono.Time(time.Hour)

var peer = hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, 0x20), QPN: 0x48}

// A rig is a Prober with one link. It traces what is sent, and when, in milliseconds:
// "ext@0" is an extended request to the group, and "arp@10" a standard one.
type rig struct {
	*Prober
	link    *self.Link
	clock   mono.Time
	trace   []string
	packets []Packet
}

func newRig() *rig {
	random := rand.New(rand.NewPCG(1, 1))
	n := self.New(random)
	n.Configure(1, "me", 0)
	n.SetInterfaces(1, []hw.Interface{{
		Addr: hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, 0x10), QPN: 0x48}, Broadcast: hw.BroadcastGroup(hw.DefaultPKey),
		PKey: hw.DefaultPKey, Carrier: true, Port: hw.Port{State: hw.PortActive, LID: 1},
		Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/8"), netip.MustParsePrefix("fd00::1/64")},
	}})
	r := &rig{Prober: New(n, random), link: n.Links[0], clock: start}
	r.SetTime(start)
	return r
}

func (r *rig) label(p Packet) string {
	switch m := p.Message; {
	case p.Solicit.IsValid():
		return "solicit"
	case p.To == peer && !m.Extended:
		return "unicast-arp"
	case p.To == peer:
		return "unicast-" + m.Kind.String()
	case p.To == r.link.Broadcast && !m.Extended:
		return map[hw.Flags]string{0: "arp", hw.FlagAware: "marked"}[m.Sender.Flags]
	case p.To == hw.ExtendedGroup(r.link.Broadcast) && m.Extended:
		return strings.Replace(m.Kind.String(), "request", "ext", 1)
	}
	return fmt.Sprint(p)
}

// at does all that is due up to a millisecond, and begins a new step in it.
func (r *rig) at(ms int) *rig {
	for until := start.Add(time.Duration(ms)*time.Millisecond + 500*time.Microsecond); ; r.Tick() {
		work, when := r.Work(), fmt.Sprint("@", r.clock.Sub(start).Milliseconds())
		for _, p := range work.Packets {
			r.trace, r.packets = append(r.trace, r.label(p)+when), append(r.packets, p)
		}
		for _, q := range work.Advanced {
			r.trace = append(r.trace, map[error]string{nil: "end", query.ErrBusy: "busy", query.ErrRejoining: "rejoining", errSABehind: "sa", query.ErrLinkDown: "down"}[q.Err]+when)
		}
		for _, need := range work.Unanswered {
			if !need.Inconclusive || need.Reason == neigh.CheckNode {
				r.trace = append(r.trace, "silence")
			}
		}
		if r.Due() > until {
			r.clock = max(r.clock+1, until.Add(-500*time.Microsecond))
			r.SetTime(r.clock)
			return r
		}
		r.clock = max(r.clock+1, r.Due())
		r.SetTime(r.clock)
	}
}

func (r *rig) result() string { r.at(10000); return strings.Join(r.trace, " ") }

func (r *rig) hear(ms int, by hw.Delivery, serial int, questions ...query.Target) {
	m := &wire.Message{Sender: peer, Extended: true, GUID: hw.GUID(serial), Serial: uint16(serial), Questions: questions, Record: wire.Record{Incarnation: 1}}
	r.at(ms).Hear(neigh.Arrival{Message: m, Link: r.link, Delivery: by})
}

func forIP(i int, reason neigh.Reason) neigh.Need {
	return neigh.Need{Question: neigh.WhoHas(netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)}), hw.DefaultPKey), Reason: reason}
}

func forName(name string) neigh.Need {
	return neigh.Need{Question: neigh.Question{Target: query.Target{Name: name}}}
}

func TestTries(t *testing.T) {
	const nameMiss = "ext@0 ext@100 ext@300 ext@550 end@880"
	name, ip, check := forName("n1"), forIP(1, neigh.Find), forIP(1, neigh.CheckIP)
	alive := neigh.Need{Question: neigh.IsAlive(0x20, hw.DefaultPKey), Reason: neigh.CheckNode}
	v6 := neigh.Need{Question: neigh.WhoHas(netip.MustParseAddr("fd00::2"), hw.DefaultPKey), Reason: neigh.CheckIP}
	unicast := alive
	unicast.Only = []neigh.Unicast{{From: newRig().link, To: peer}}
	held := check
	held.Holder = &unicast.Only[0]
	answer := func(ms int) func(*rig) {
		return func(r *rig) { r.at(ms).Follow(&neigh.Changes{Answered: []neigh.Question{ip.Question}}) }
	}
	for title, tt := range map[string]struct {
		need neigh.Need
		then func(*rig)
		want string
	}{
		"a name":                 {name, nil, nameMiss},
		"an unknown IP":          {ip, nil, "ext@0 arp@10 arp@110 ext@110 arp@310 ext@310 arp@560 ext@560 end@890 silence"},
		"a legacy IP":            {check, nil, "arp@0 arp@100 arp@300 arp@550 end@880 silence"},
		"its known holder":       {held, nil, "unicast-arp@0 unicast-arp@50 unicast-arp@150 unicast-arp@250 unicast-arp@400 arp@600 end@880 silence"},
		"while ports rejoin":     {check, func(r *rig) { r.link.RejoiningUntil = r.at(1).clock }, "arp@0 arp@100 arp@300 arp@550 rejoining@880"},
		"while the SA is behind": {check, func(r *rig) { r.link.SA.Record(r.clock, r.clock, hw.ErrSASilent) }, "arp@0 arp@100 arp@300 arp@550 sa@880"},
		"a name then":            {name, func(r *rig) { r.link.SA.Record(r.clock, r.clock, hw.ErrSASilent) }, nameMiss},
		"a legacy IPv6":          {v6, nil, "solicit@0 solicit@100 solicit@300 solicit@550 end@880 silence"},
		"an aware node":          {alive, nil, "ext@0 ext@100 ext@220 end@350 silence"},
		"one off the group":      {unicast, nil, "unicast-request@0 unicast-request@100 unicast-request@220 end@350 silence"},
		"its kernel":             {forIP(1, neigh.CheckKernel), nil, "arp@0 arp@100 arp@300 end@550 silence"},
		"an invitation":          {forIP(1, neigh.AskEngine), nil, "ext@0"},
		"an engine answers":      {ip, answer(5), "ext@0 end@5"},
		"a kernel answers":       {ip, answer(15), "ext@0 arp@10 end@15"},
		"a second lookup":        {name, func(r *rig) { r.at(50).Ask(name) }, nameMiss},
		"our link goes down":     {check, func(r *rig) { r.at(50); r.link.Carrier = false }, "arp@0 down@100"},
		"a busy group": {ip, func(r *rig) {
			for i := range 64 {
				r.at(1).Hear(neigh.Arrival{Message: &wire.Message{Kind: wire.Reply, GUID: hw.GUID(i)}, Link: r.link, Delivery: hw.Multicast})
			}
			answer(350)(r)
		}, "ext@0 ext@10 ext@110 ext@210 arp@310 end@350"},
		"another node asks the same": {forName("n0"), func(r *rig) {
			r.at(1).Ask(name)
			r.hear(2, hw.Multicast, 1, name.Target)
			r.at(50).Follow(&neigh.Changes{Answered: []neigh.Question{name.Question, forName("n0").Question}})
		}, "ext@0 end@50 end@50"},
	} {
		r := newRig()
		r.at(0).Ask(tt.need)
		if tt.then != nil {
			tt.then(r)
		}
		if got := r.result(); got != tt.want || r.Len() != 0 {
			t.Errorf("%s: %d left open\n got %s\nwant %s", title, r.Len(), got, tt.want)
		}
	}
}

func TestGapBetweenExtendedRequests(t *testing.T) {
	for _, tt := range []struct {
		answered     bool
		askers, each int
		least, most  int
	}{{true, 0, 0, 1, 1}, {false, 0, 0, 10, 10}, {true, 32, 1, 50, 150}, {true, 2, 100, 1, 1}} {
		r, first := newRig(), forName("n0")
		r.at(0).Ask(first)
		if tt.answered {
			r.at(0).Follow(&neigh.Changes{Answered: []neigh.Question{first.Question}})
		}
		for n := range tt.askers * tt.each {
			r.hear(0, hw.Multicast, n%tt.askers)
		}
		r.at(0).Ask(forName("n1"))
		r.at(tt.least - 1)
		early := len(r.packets)
		r.at(tt.most)
		if early != 1 || len(r.packets) < 2 {
			t.Errorf("%+v: sent %v", tt, r.trace)
		}
	}
}

// The other node may be on fewer rails than we are.
func TestLastTryIsAlwaysOurOwn(t *testing.T) {
	r, need := newRig(), forName("n1")
	r.at(0).Ask(need)
	r.at(545).Ask(forIP(1, neigh.AskEngine)) // which holds the last try back until 555
	r.hear(551, hw.Multicast, 1, need.Target)
	if got, want := r.result(), "ext@0 ext@100 ext@300 ext@545 ext@555 end@885"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMissIsRememberedForASecondOrUntilThereIsHope(t *testing.T) {
	need := forName("n1")
	for _, tt := range []struct {
		ms      int
		hopeful []neigh.Question
		asks    bool
	}{{1879, nil, false}, {1881, nil, true}, {900, []neigh.Question{need.Question}, true}} {
		r := newRig()
		r.at(0).Ask(need)
		r.at(tt.ms).Follow(&neigh.Changes{ClearMisses: tt.hopeful, Needs: []neigh.Need{need}})
		if (r.Open(need.Question) != nil) != tt.asks {
			t.Errorf("got the opposite of %+v", tt)
		}
	}
}

// askEverySecond asks for a name for 170 s, and returns the tries after the first two misses and the seconds in which a lookup would wait.
func askEverySecond(r *rig, meanwhile func()) (tries string, waits []int) {
	r.Misses.Refresh = 30 * time.Second
	for second := range 170 {
		r.at(1000 * second)
		meanwhile()
		if q := r.Ask(forName("n1")); q.WorthWaitingFor() {
			waits = append(waits, second)
		}
	}
	return strings.Join(r.trace[10:], " "), waits
}

func TestARepeatedMissIsAskedForOnceAndSoon(t *testing.T) {
	r := newRig()
	tries, waits := askEverySecond(r, func() {})
	if !strings.HasPrefix(tries, "ext@5000 end@5330 ext@8000 end@8330 ext@11000") || !slices.Equal(waits, []int{0, 2}) {
		t.Errorf("lookups wait at %v, and then: %s", waits, tries)
	}
	if last := r.packets[len(r.packets)-1]; !last.Message.EarlyRetry {
		t.Error("other nodes cannot count the last try")
	}
}

func TestItIsAskedForEverLessOftenWhileOthersRetryToo(t *testing.T) {
	r := newRig()
	othersRetry := func() {
		for range 2 * earlyRetryRate {
			m := &wire.Message{Sender: peer, Extended: true, GUID: 2, EarlyRetry: true}
			r.Hear(neigh.Arrival{Message: m, Link: r.link, Delivery: hw.Multicast})
		}
	}
	tries, waits := askEverySecond(r, othersRetry)
	const want = "ext@6000 end@6330 ext@16000 end@16330 ext@44000 end@44330 ext@102000 end@102330 ext@160000 end@160330"
	if tries != want || !slices.Equal(waits, []int{0, 2}) {
		t.Errorf("lookups wait at %v, and then: %s", waits, tries)
	}
	recheck := forName("n1")
	recheck.Insist = true
	if r.Ask(recheck) == nil {
		t.Error("a recheck is answered from memory")
	}
}

func TestFloodOfNamesSharesRequestsAndLeavesRoomForChecks(t *testing.T) {
	r := newRig()
	for i := range 8193 {
		if q := r.Ask(forName(fmt.Sprintf("node%04d", i))); errors.Is(q.Err, query.ErrBusy) != (i == 8192) {
			t.Fatalf("question %d: %v", i, q.Err)
		}
	}
	r.Ask(neigh.Need{Question: neigh.IsAlive(0x20, hw.DefaultPKey), Reason: neigh.CheckNode})
	r.at(60)
	if strings.Join(r.trace, " ") != "ext@0 ext@25 ext@50" {
		t.Fatalf("sent %v, want a request every 25 ms", r.trace)
	}
	if m := r.packets[0].Message; m.Questions[1].GUID != 0x20 || len(m.Questions) < 90 || len(m.Append(nil)) > wire.MaxSent {
		t.Errorf("the first has %d questions in %d bytes, and %v in the place of the check", len(m.Questions), len(m.Append(nil)), m.Questions[1])
	}
	r.at(3000)
	if r.Len() != 0 || r.Ask(forName("next")).Err != nil {
		t.Errorf("%d questions are still open, or the budget is still spent", r.Len())
	}
}

func TestRepliesAndAnnouncements(t *testing.T) {
	const series = "announcement@0 announcement@150 announcement@600 announcement@1500 announcement@3000"
	me := query.Target{Name: "me"}
	ask := func(by hw.Delivery, q query.Target, times ...int) func(*rig) {
		return func(r *rig) {
			for _, ms := range times {
				r.hear(ms, by, ms, q)
			}
		}
	}
	announce := func(r *rig, ms int) { r.at(ms).Announce(hw.DefaultPKey) }
	for name, tt := range map[string]struct {
		do   func(*rig)
		want string
	}{
		"a request for another":  {ask(hw.Multicast, query.Target{Name: "you"}, 0), ""},
		"at once, then merged":   {ask(hw.Multicast, me, 0, 10, 20, 150, 400), "reply@0 reply@100 reply@200 reply@400"},
		"unicast for unicast":    {ask(hw.Unicast, me, 0, 10), "unicast-reply@0 unicast-reply@10"},
		"copies of one request":  {func(r *rig) { r.hear(0, hw.Multicast, 1, me); r.hear(1, hw.Multicast, 1, me) }, "reply@0"},
		"a link that has gone":   {func(r *rig) { ask(hw.Multicast, me, 0, 10)(r); r.ForgetLink(r.link) }, "reply@0"},
		"our request is a reply": {func(r *rig) { ask(hw.Multicast, me, 0, 10)(r); r.at(20).Ask(forIP(1, neigh.AskEngine)) }, "reply@0 ext@20"},
		"five in 3 s":            {func(r *rig) { announce(r, 0) }, series},
		"under mark":             {func(r *rig) { r.Mark = true; announce(r, 0) }, strings.Replace(series, "@600", "@600 marked@600", 1)},
		"another partition":      {func(r *rig) { r.at(0).Announce(0x8001) }, ""},
		"a link that goes down":  {func(r *rig) { announce(r, 0); r.at(1); r.link.Carrier = false }, "announcement@0"},
		"goodbye":                {(*rig).Goodbye, "goodbye@0 goodbye@0"},
		"a burst of changes": {func(r *rig) { announce(r, 0); announce(r, 1); announce(r, 2) },
			"announcement@0 announcement@20 announcement@170 announcement@620 announcement@1520 announcement@3020"},
	} {
		r := newRig()
		tt.do(r)
		if r.result() != tt.want {
			t.Errorf("%s:\n got %s\nwant %s", name, r.result(), tt.want)
		}
	}
}
