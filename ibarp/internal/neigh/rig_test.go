package neigh

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	pkey    = hw.DefaultPKey
	refresh = 30 * time.Second
)

// A rig is the Cache of the host "me", which has port 0xee and IP 238. It stands in
// for the prober too: a question stays open until it is answered or a step ends it.
type rig struct {
	*Cache
	clock mono.Time
	open  map[Question]*Need
	// last is the last step's Changes, and notes has the drops and conflicts of all steps.
	last  Changes
	notes []string
}

func (r *rig) Open(q Question) *Need { return r.open[q] }
func (r *rig) Len() int              { return len(r.open) }

func newRig() *rig {
	r, local := &rig{clock: mono.Time(time.Hour), open: map[Question]*Need{}}, self.New(rand.New(rand.NewPCG(1, 1)))
	local.Configure(1, "me", 0)
	local.SetInterfaces(1, []hw.Interface{{
		Addr: portAddr(0xee), PKey: pkey, Carrier: true, Port: hw.Port{State: hw.PortActive, LID: 1},
		Prefixes: []netip.Prefix{netip.PrefixFrom(ipOf(238), 24)},
	}})
	r.Cache = New(local, r)
	r.Refresh, r.Capacity, r.IsObserved = refresh, 100, true
	r.DescribeSelf()
	return r
}

func ipOf(host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, host}) }

type step func(*rig)

// do takes a step at a time of its own, and follows up its Changes.
func (r *rig) do(s step) {
	r.clock++
	r.SetTime(r.clock)
	s(r)
	r.last = r.Changes()
	for _, q := range r.last.Answered {
		delete(r.open, q)
	}
	for _, need := range r.last.Needs {
		need.Since = r.clock
		r.open[need.Question] = cmp.Or(r.open[need.Question], &need)
	}
	for _, c := range r.last.Conflicts {
		r.notes = append(r.notes, "conflict:"+string(c.What))
	}
}

func hear(by hw.Delivery, m wire.Message) step {
	return func(r *rig) {
		if drop := r.Receive(Arrival{&m, r.self.Links[0], by}); drop != "" {
			r.notes = append(r.notes, "drop:"+string(drop))
		}
	}
}

// arp is a kernel's reply.
func arp(port hw.GUID, ip byte) step { return arpFrom(portAddr(port), ip) }

func arpFrom(sender hw.Addr, ip byte) step {
	return hear(hw.Unicast, wire.Message{Kind: wire.Reply, Sender: sender, SenderIP: ipOf(ip)})
}

func up(port hw.GUID, ips ...byte) wire.Endpoint {
	ep := wire.Endpoint{Addr: portAddr(port), Up: true, LID: hw.LID(port)}
	for _, ip := range ips {
		ep.IPs = append(ep.IPs, ipOf(ip))
	}
	return ep
}

func down(port hw.GUID, ips ...byte) wire.Endpoint {
	return wire.Endpoint{Addr: portAddr(port), IPs: up(port, ips...).IPs}
}

// An engine is an extended message, from the first endpoint of its record.
type engine wire.Message

func node(guid hw.GUID, name string, eps ...wire.Endpoint) engine {
	return engine{Kind: wire.Reply, Extended: true, GUID: guid, Parts: 1, Record: wire.Record{Incarnation: 1, Name: name}}.next(eps...)
}

func (e engine) next(eps ...wire.Endpoint) engine {
	e.Record.Sequence, e.Record.Endpoints = e.Record.Sequence+1, eps
	return e.from(eps[0].Addr)
}

func (e engine) from(a hw.Addr) engine { e.Sender, e.Sender.Flags = a, hw.FlagAware; return e }
func (e engine) restarted() engine     { e.Record.Incarnation++; return e }
func (e engine) part(i uint8) engine   { e.Part, e.Parts = i, 2; return e }
func (e engine) speaks(r *rig)         { hear(hw.Multicast, wire.Message(e))(r) }
func (e engine) leaves(r *rig)         { e.Kind = wire.Goodbye; e.speaks(r) }

func wait(d time.Duration) step {
	return func(r *rig) {
		for r.clock = r.clock.Add(d); r.Due() <= r.clock; {
			r.SetTime(r.clock)
			r.Tick()
		}
	}
}

// use is a lookup of an IP's holder, and check one that finds it due.
func use(ip byte) step {
	return func(r *rig) {
		if ep := r.Index.Holder(ipOf(ip), pkey); ep != nil {
			ep.Node.MarkUsed()
			r.ApplyAgeing(ep)
		}
	}
}

func check(ip byte) step {
	return func(r *rig) {
		use(ip)(r)
		if r.Index.Holder(ipOf(ip), pkey) != nil {
			r.Checks.start(r.Index.Holder(ipOf(ip), pkey))
		}
	}
}

// checkIP checks one IP by standard ARP.
func checkIP(ip byte) step {
	return func(r *rig) { r.changes.need(r.Checks.IP(r.Index.Holder(ipOf(ip), pkey), ipOf(ip))) }
}

// silence leaves every open question unanswered.
func silence(r *rig) {
	for _, need := range r.needs() {
		delete(r.open, need.Question)
		r.Checks.Unanswered(need)
	}
}

func (r *rig) needs() []*Need {
	return slices.SortedFunc(maps.Values(r.open), func(a, b *Need) int { return strings.Compare(a.label(), b.label()) })
}

// The names of states and reasons, and numbers without their common start.
var (
	stateNames  = map[State]string{Stale: " stale", Probe: " probe", Unreachable: " unreachable", Down: " down"}
	reasonNames = map[Reason]string{Find: "find", CheckNode: "node", CheckIP: "ip", CheckAfresh: "afresh", CheckKernel: "kernel", CheckDemoted: "demoted", Identify: "identify", AskEngine: "engine"}
	shorten     = strings.NewReplacer("10.0.0.", ".", "00000000000000", "")
)

func (n *Need) label() string { return "ask:" + reasonNames[n.Reason] + ":" + n.Target.String() }

// String has each node as GUID=NAME(PORT KIND [IPS] STATE, ...), the open questions and the notes.
func (r *rig) String() string {
	var words []string
	for _, guid := range slices.Sorted(slices.Values(r.Index.GUIDs())) {
		var eps []string
		for _, ep := range r.Index.Node(guid).Endpoints {
			eps = append(eps, fmt.Sprintf("%v %v %v%s", ep.Port(), ep.Kind, ep.IPs, stateNames[ep.State()]))
		}
		words = append(words, fmt.Sprintf("%v=%s(%s)", guid, r.Index.Node(guid).Name, strings.Join(eps, ", ")))
	}
	for _, need := range r.needs() {
		words = append(words, need.label())
	}
	return shorten.Replace(strings.Join(append(words, r.notes...), " "))
}

// A story is some steps, and the rig's String after them.
type story struct {
	name  string
	steps []step
	want  string
}

func tell(t *testing.T, stories []story) {
	t.Helper()
	for _, s := range stories {
		r := newRig()
		for _, step := range s.steps {
			r.do(step)
		}
		if err := r.Index.check(); r.String() != s.want || err != nil {
			t.Errorf("%s: index error %v\n got %v\nwant %s", s.name, err, r, s.want)
		}
	}
}
