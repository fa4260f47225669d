package neigh

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// few is how many GUIDs and IPs there are, so that steps collide often.
const few = 4

var someNames = []string{"a", "b", "me", ""}

func randomStep(rnd *rand.Rand) step {
	guid := func() hw.GUID { return hw.GUID(1 + rnd.IntN(few)) }
	ip := func() byte { return byte(1 + rnd.IntN(few)) }
	addr := func() hw.Addr { return hw.Addr{GID: portAddr(guid()).GID, QPN: hw.QPN(0x48 + rnd.IntN(4)/3)} }
	eps := make([]wire.Endpoint, 1+rnd.IntN(3))
	for i := range eps {
		eps[i] = up(guid(), []byte{ip(), ip()}[:rnd.IntN(3)]...)
		eps[i].Addr, eps[i].Up = addr(), i == 0 || rnd.IntN(4) > 0
		eps[i].Services = []query.Service{{Name: "kv", Port: uint16(ip())}}[:rnd.IntN(2)]
	}
	e := node(guid(), someNames[rnd.IntN(len(someNames))], eps...)
	e.Record.Incarnation, e.Record.Sequence = wire.Incarnation(1+rnd.IntN(2)), wire.Sequence(rnd.IntN(3))
	standard := wire.Message{Kind: wire.Kind(rnd.IntN(3)), Sender: addr(), SenderIP: ipOf(ip())}
	marked, port, lid := standard, addr().GID, hw.LID(rnd.IntN(3))
	marked.Sender.Flags = hw.FlagAware
	steps := []step{
		e.speaks, e.speaks, e.leaves, hear(hw.Unicast, wire.Message(e)),
		hear(hw.Broadcast, standard), hear(hw.Broadcast, standard), hear(hw.Broadcast, marked),
		use(ip()), check(ip()), silence, silence, wait(time.Second), wait(refresh),
		func(r *rig) { r.Reserve(port, pkey) },
		func(r *rig) { r.PathFound(r.self.Links[0], port, lid) },
		func(r *rig) { r.NoPath(r.self.Links[0], port) },
	}
	return steps[rnd.IntN(len(steps))]
}

// A sight is all that a lookup of one target reads, and what its answer then depends on.
type sight struct {
	seen  []seenEndpoint
	guids []hw.GUID
	ip    netip.Addr
}

type seenEndpoint struct {
	ep       Endpoint
	node     hw.GUID
	name     string
	contact  Contact
	ips      []netip.Addr
	services []query.Service
	// vouched has when it was last heard and invited, and each IP confirmed. These
	// may grow unannounced, which only ends an answer early.
	vouched []mono.Time
}

func (a seenEndpoint) stillIs(b seenEndpoint) bool {
	x, y := &a.ep, &b.ep
	return a.node == b.node && a.name == b.name && a.contact == b.contact && x.Addr() == y.Addr() &&
		x.state == y.state && x.Kind == y.Kind && x.Listed == y.Listed && x.HeldUntil == y.HeldUntil && x.LID == y.LID &&
		slices.Equal(a.ips, b.ips) && slices.Equal(a.services, b.services) &&
		slices.EqualFunc(a.vouched, b.vouched, func(s, t mono.Time) bool { return s <= t })
}

// see adds an endpoint with its siblings.
func (s *sight) see(r *rig, found *Endpoint) {
	s.guids = append(s.guids, found.Node.GUID)
	for _, ep := range found.Node.Endpoints {
		if ep == found || ep.Listed && found.Listed {
			vouched := []mono.Time{ep.Heard, ep.EngineAskedAt}
			for _, ip := range ep.IPs {
				vouched = append(vouched, r.Index.Confirmed(ip, pkey))
			}
			s.seen = append(s.seen, seenEndpoint{*ep, ep.Node.GUID, ep.Node.Name, ep.Contact(r.self.Links[0]), slices.Clone(ep.IPs), slices.Clone(ep.Services()), vouched})
		}
	}
}

// sights looks up each IP, GUID and name.
func (r *rig) sights() (all [3 * few]sight) {
	for i := range few {
		byIP, byGUID, byName, guid := &all[i], &all[few+i], &all[2*few+i], hw.GUID(1+i)
		if holder := r.Index.Holder(ipOf(byte(1+i)), pkey); holder != nil {
			byIP.see(r, holder)
		} else {
			byIP.ip = ipOf(byte(1 + i))
		}
		if byGUID.guids = []hw.GUID{guid}; r.Index.Node(guid) != nil {
			byGUID.see(r, r.Index.Node(guid).Endpoints[0])
		}
		for ep := range r.Index.OnPort(guid) {
			byGUID.see(r, ep)
		}
		if n := r.Index.Named(someNames[i]); n != nil {
			byName.see(r, n.Find(pkey, func(*Endpoint) bool { return true }))
		}
	}
	return all
}

// spoiledBy says how a step has left a kept answer wrong, if it has.
func (s *sight) spoiledBy(changes *Changes, now *sight) string {
	for _, seen := range s.seen {
		if !slices.Equal(seen.ep.IPs, seen.ips) || !slices.Equal(seen.ep.Services(), seen.services) {
			return "IPs or services that answers share are overwritten"
		}
	}
	kept := s.guids != nil || s.ip.IsValid() // the miss of a name is not
	listed := slices.Contains(changes.Bound, s.ip) || slices.ContainsFunc(s.guids, func(g hw.GUID) bool { return slices.Contains(changes.Altered, g) })
	if kept && !listed && !slices.EqualFunc(s.seen, now.seen, seenEndpoint.stillIs) {
		return fmt.Sprintf("%+v has become %+v, and Changes does not say so", s.seen, now.seen)
	}
	return ""
}

func TestChangesListAllThatALookupCouldSee(t *testing.T) {
	for seed := range uint64(40) {
		r, rnd := newRig(), rand.New(rand.NewPCG(seed, 0))
		r.Capacity = 2 + int(seed%4)
		before := r.sights()
		for i := range 100 {
			r.do(randomStep(rnd))
			if err := r.Index.check(); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, i, err)
			}
			after := r.sights()
			for target := range before {
				if how := before[target].spoiledBy(&r.last, &after[target]); how != "" {
					t.Fatalf("seed %d, step %d, target %d: %s", seed, i, target, how)
				}
			}
			before = after
		}
	}
}

// Otherwise every packet of a busy peer would end the answers about it.
func TestRepeatedPacketAltersNothing(t *testing.T) {
	for name, packet := range map[string]step{"record": two.speaks, "ARP": arp(0x10, 1)} {
		r := newRig()
		r.do(packet)
		r.do(packet)
		if len(r.last.Altered)+len(r.last.Bound)+len(r.last.Observed) > 0 {
			t.Errorf("%s: %+v", name, r.last)
		}
	}
}

func TestChangesTellPathsOfMovedAndLostPorts(t *testing.T) {
	moved := up(0x10, 1)
	moved.LID++
	r, second := newRig(), two.next(moved)
	r.do(two.speaks)
	r.do(second.speaks)
	if ads, gone := r.last.Advertised, r.last.Gone; len(ads) != 1 || !ads[0].Moved || ads[0].LID != moved.LID || len(gone) != 1 || gone[0].Port() != 0x20 {
		t.Errorf("advertised %+v, gone %v; want 0x10 moved, and 0x20 gone", ads, gone)
	}
}
