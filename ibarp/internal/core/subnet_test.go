package core

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

const (
	refresh = timers.DefaultRefresh
	// latency is the mean time that a packet, or an answer of the SA, takes.
	latency = 100 * time.Microsecond
)

// A subnet steps several hosts on one goroutine, with a clock of its own. All its chance comes from one seed.
type subnet struct {
	t      *testing.T
	now    mono.Time
	agenda mono.Agenda
	random *rand.Rand
	hosts  []*host
	// loss is the share of packets that are lost.
	loss float64
	// trace has a line for each packet, each query of the SA and each answer.
	trace []string
}

func newSubnet(t *testing.T, seed uint64) *subnet {
	return &subnet{t: t, now: mono.Time(time.Hour), random: rand.New(rand.NewPCG(seed, 0))}
}

// A host has one port, and a kernel that answers ARP for its IP. A legacy host has no core.
type host struct {
	subnet *subnet
	core   *Core
	iface  hw.Interface
	// cutOff drops all that the host sends or would receive.
	cutOff bool
	// sent counts the core's packets.
	sent    int
	waiting []*pendingLookup
}

// addLegacy adds host N, which has the port GUID N, the LID N and the IP 10.0.0.N.
func (s *subnet) addLegacy() *host {
	number := len(s.hosts) + 1
	ip := netip.AddrFrom4([4]byte{10, 0, 0, byte(number)})
	h := &host{subnet: s, iface: hw.Interface{
		ID:        1,
		Name:      "ib0",
		Addr:      hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(number)), QPN: 0x48},
		Broadcast: hw.BroadcastGroup(hw.DefaultPKey),
		PKey:      hw.DefaultPKey,
		Port:      hw.Port{State: hw.PortActive, LID: hw.LID(number), SMLID: 1},
		Prefixes:  []netip.Prefix{netip.PrefixFrom(ip, 24)},
		Carrier:   true,
	}}
	s.hosts = append(s.hosts, h)
	return h
}

// addAware adds a host as addLegacy does, and starts its engine with the name nodeN.
func (s *subnet) addAware() *host {
	h := s.addLegacy()
	h.core = New(rand.New(rand.NewPCG(s.random.Uint64(), 0)))
	h.step(func(c *Core) {
		c.Configure(Config{Name: fmt.Sprint("node", len(s.hosts)), Refresh: refresh, Capacity: 100})
		c.SetInterfaces([]hw.Interface{h.iface})
	})
	return h
}

// run lets time pass.
func (s *subnet) run(d time.Duration) {
	end := s.now.Add(d)
	for s.agenda.Next() <= end {
		s.runNext()
	}
	s.now = end
}

func (s *subnet) runNext() {
	s.now = max(s.now, s.agenda.Next())
	s.agenda.RunNext(s.now)
}

func (s *subnet) afterLatency(do func()) {
	s.agenda.At(s.now.Add(mono.Jitter(s.random, latency)), do)
}

func (s *subnet) note(h *host, text string) {
	s.trace = append(s.trace, fmt.Sprintf("%d %v %s", s.now, h.ip(), text))
}

func (h *host) ip() netip.Addr { return h.iface.Prefixes[0].Addr() }

// step makes one step of the core, and does its work as package ibarp would.
func (h *host) step(do func(*Core)) {
	s := h.subnet
	h.core.SetTime(s.now)
	do(h.core)
	work := h.core.Work()
	for _, packet := range work.Packets {
		h.sent++
		h.send(packet)
	}
	for _, fetch := range work.Paths.Start {
		h.askSA(fetch)
	}
	for _, advanced := range work.Advanced {
		h.wakeLookups(advanced)
	}
	if due := h.core.Due(); due != mono.Never {
		s.agenda.At(due, h.tick)
	}
}

func (h *host) tick() {
	if h.core.Due() <= h.subnet.now {
		h.step((*Core).Tick)
	}
}

func (h *host) send(packet probe.Packet) {
	s := h.subnet
	bytes := packet.Message.Append(nil)
	s.note(h, fmt.Sprintf("sends %x to %v", bytes, packet.To))

	delivery := hw.Unicast
	switch {
	case packet.To == h.iface.Broadcast:
		delivery = hw.Broadcast
	case packet.To.IsMulticast():
		delivery = hw.Multicast
	}
	for _, to := range s.hosts {
		isAddressed := to != h && (delivery != hw.Unicast || to.iface.Addr.Same(packet.To))
		isLost := h.cutOff || to.cutOff || s.random.Float64() < s.loss
		if isAddressed && !isLost {
			s.afterLatency(func() { to.receive(bytes, delivery) })
		}
	}
}

func (h *host) receive(bytes []byte, delivery hw.Delivery) {
	var m wire.Message
	if err := m.Decode(bytes); err != nil {
		h.subnet.t.Fatalf("a packet cannot be decoded: %v", err)
	}
	asksKernel := !m.Extended && m.Kind == wire.Request && m.Questions[0].IP == h.ip()
	if asksKernel {
		reply := wire.Message{Kind: wire.Reply, Sender: h.iface.Addr, SenderIP: h.ip()}
		h.send(probe.Packet{To: m.Sender, Message: reply})
	}
	if h.core != nil {
		h.step(func(c *Core) { c.Receive(&m, h.iface.ID, delivery) })
	}
}

func (h *host) askSA(fetch *paths.Fetch) {
	s := h.subnet
	q := fetch.Query
	s.note(h, "asks the SA for "+q.DGID.String())
	path := hw.Path{SGID: q.SGID, DGID: q.DGID, SLID: h.iface.Port.LID, DLID: hw.LID(q.DGID.GUID()), PKey: q.PKey}
	s.afterLatency(func() {
		h.step(func(c *Core) { c.SA.PathAnswered(fetch, path, nil) })
	})
}

// A pendingLookup is a lookup, and its outcome once it is done.
type pendingLookup struct {
	*Lookup
	answer query.Answer
	err    error
	done   bool
	passes int
}

// start makes the first pass of a lookup.
func (h *host) start(q query.Query) *pendingLookup {
	l := &pendingLookup{Lookup: h.core.NewLookup(q, view.NewLease())}
	h.makePass(l)
	return l
}

// lookup lets time pass until a lookup is done.
func (h *host) lookup(q query.Query) (query.Answer, error) {
	l := h.start(q)
	for !l.done {
		h.subnet.runNext()
	}
	return l.answer, l.err
}

func (h *host) makePass(l *pendingLookup) {
	h.waiting = slices.DeleteFunc(h.waiting, func(other *pendingLookup) bool { return other == l })
	l.passes++
	h.step(func(*Core) {
		l.err = l.Begin()
		if l.err == nil {
			l.answer, l.err = l.Node()
		}
		if l.Waiting() {
			h.waiting = append(h.waiting, l)
			h.schedulePass(l, l.Wait.Until)
		}
	})
	l.done = !l.Waiting()
	if l.done {
		l.End()
		h.subnet.note(h, fmt.Sprintf("finds %v: %d endpoints of %v, %v", l.Target, len(l.answer.Endpoints), l.answer.GUID, l.err))
	}
}

// schedulePass makes a lookup's next pass at a time, unless it has been made by then.
func (h *host) schedulePass(l *pendingLookup, at mono.Time) {
	passes := l.passes
	h.subnet.agenda.At(at, func() {
		if l.passes == passes {
			h.makePass(l)
		}
	})
}

func (h *host) wakeLookups(on Awaited) {
	for _, l := range h.waiting {
		if l.Wait.On == on {
			h.schedulePass(l, h.subnet.now)
		}
	}
}

func byIP(h *host) query.Query { return query.Query{Target: query.Target{IP: h.ip()}} }
