package neigh

import (
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

var (
	one  = node(0xa0, "a", up(0x10, 1))
	two  = node(0xa0, "a", up(0x10, 1), up(0x20, 2))
	mark = hw.Addr{GID: portAddr(0x10).GID, QPN: 0x48, Flags: hw.FlagAware}
	// reborn is port 0x10 after a reboot, or a container on it.
	reborn = hw.Addr{GID: portAddr(0x10).GID, QPN: 0x208}
)

const oneHeld, twoHeld = "a0=a(10 aware [.1])", "a0=a(10 aware [.1], 20 aware [.2])"

const proxying = "a0=a(10 aware [.1 .9])"

func (e engine) unprompted() engine { e.Unprompted = true; return e }

func TestEveryStateByEveryEvidence(t *testing.T) {
	for old, row := range map[State][]State{
		Reachable:   {confirmed: Reachable, doubted: Stale, asked: Reachable, ignored: Unreachable, reportedDown: Down},
		Stale:       {confirmed: Reachable, doubted: Stale, asked: Probe, ignored: Unreachable, reportedDown: Down},
		Probe:       {confirmed: Reachable, doubted: Probe, asked: Probe, ignored: Unreachable, reportedDown: Down},
		Unreachable: {confirmed: Reachable, doubted: Unreachable, asked: Unreachable, ignored: Unreachable, reportedDown: Down},
		Down:        {confirmed: Reachable, doubted: Down, asked: Down, ignored: Unreachable, reportedDown: Down},
	} {
		for why, next := range row {
			r := newRig()
			r.do(one.speaks)
			ep := r.Index.Holder(ipOf(1), pkey)
			ep.state = old
			r.do(func(r *rig) { r.transition(ep, evidence(why)) })
			wasDead, isDead := old == Unreachable || old == Down, next == Unreachable || next == Down
			got := []bool{ep.Live(), ep.Heard == r.clock, len(r.last.Altered) > 0, len(r.last.Gone) > 0, ep.HeldUntil == r.clock.Add(5*time.Second)}
			want := []bool{!isDead, evidence(why) != doubted && evidence(why) != asked, next != old, isDead && !wasDead, wasDead && !isDead}
			if ep.State() != next || !slices.Equal(got, want) {
				t.Errorf("state %d, evidence %d: state %d, want %d; live, dated, altered, gone, held down: %v, want %v", old, why, ep.State(), next, got, want)
			}
		}
	}
}

func TestSixSteps(t *testing.T) {
	tell(t, []story{
		{"1: a legacy node's GUID is its port's", []step{arp(0x10, 1), arp(0x10, 2)}, "10=(10 legacy [.1 .2])"},
		{"2: an aware sender brings its own", []step{two.speaks}, twoHeld},
		{"3: or is asked for it", []step{arpFrom(mark, 1)}, "10=(10 unidentified [.1]) ask:identify:10"},
		{"3: and answers", []step{arpFrom(mark, 1), hear(hw.Unicast, wire.Message(one))}, oneHeld},
		{"3: or never does", []step{arpFrom(mark, 1), silence, wait(2 * refresh), use(1)}, "10=(10 legacy [.1] stale)"},
		{"3: but not on the extended group", []step{hear(hw.Multicast, wire.Message{Sender: mark, SenderIP: ipOf(1)})}, "drop:unidentified"},
		{"4: a kernel never splits or demotes its node", []step{one.speaks, arp(0x10, 1), arp(0x10, 9)}, proxying},
		{"4: nor keeps it fresh", []step{one.speaks, wait(2 * refresh), arp(0x10, 1), use(1)}, "a0=a(10 aware [.1] stale)"},
		{"4: 0.0.0.0 stays out of level 1", []step{hear(hw.Broadcast, wire.Message{Sender: portAddr(0x10)})}, "10=(10 legacy [])"},
		{"5: a record absorbs legacy entries", []step{arp(0x10, 1), arp(0x10, 9), arp(0x20, 2), two.speaks}, twoHeld},
		{"5: but not a container on its port", []step{arpFrom(reborn, 9), one.speaks}, "10=(10 legacy [.9]) " + oneHeld},
		{"5: a port that was reserved", []step{func(r *rig) { r.Reserve(mark.GID, pkey) }, one.speaks}, oneHeld},
		{"6: an answer ends its question", []step{arp(0x10, 1), check(1), arp(0x10, 1)}, "10=(10 legacy [.1])"},
	})
}

func TestRecords(t *testing.T) {
	second := two.next(up(0x10, 1, 2), down(0x20))
	standIn := up(0x20, 2)
	standIn.StandIn = true
	head, tail := one.part(0), node(0xa0, "a", up(0x20, 2)).from(mark).part(1)
	tell(t, []story{
		{"a new one moves IPs at once", []step{two.speaks, second.speaks}, "a0=a(10 aware [.1 .2], 20 aware [] down)"},
		{"excuses a stand-in's answer", []step{two.next(up(0x10, 1), standIn).speaks, arp(0x20, 1)}, twoHeld},
		{"drops what it does not list", []step{two.speaks, two.next(up(0x10, 1)).speaks}, oneHeld},
		{"brings a port back", []step{second.speaks, second.next(up(0x10, 1), up(0x20, 2)).speaks}, twoHeld},
		{"a lower sequence", []step{one.next(up(0x10, 1)).speaks, two.speaks}, oneHeld + " drop:outdated"},
		{"its sender is not up", []step{node(0xa0, "a", down(0x10, 1)).speaks}, "drop:malformed"},
		{"some of its parts", []step{head.speaks, head.speaks}, ""},
		{"all of them, in any order", []step{tail.speaks, head.speaks}, twoHeld},
		{"parts of two records", []step{head.next(up(0x10, 1)).speaks, tail.speaks}, "drop:outdated"},
		{"a goodbye asks nothing", []step{one.speaks, use(1), one.leaves}, "a0=a(10 legacy [.1] stale)"},
		{"a goodbye of another life", []step{one.speaks, one.restarted().leaves}, oneHeld},
		{"ignored for 2.5 s after it", []step{one.speaks, one.leaves, wait(2499 * time.Millisecond), one.speaks}, "a0=a(10 legacy [.1] stale) drop:outdated"},
		{"and no longer", []step{one.speaks, one.leaves, wait(2500 * time.Millisecond), one.speaks}, oneHeld},
		{"a restart, and a late packet", []step{second.speaks, two.restarted().speaks, second.speaks}, twoHeld + " drop:outdated"},
		{"the same host under a new GUID", []step{two.speaks, node(0xb0, "a", up(0x10, 1), up(0x20, 2)).speaks}, "b0=a(10 aware [.1], 20 aware [.2])"},
	})
}

func TestChecks(t *testing.T) {
	half, mute := []step{two.speaks, check(1), two.speaks, silence}, []step{two.speaks, check(1), silence}
	refused := func(r *rig) { r.NoPath(r.self.Links[0], mark.GID) }
	unplug := func(r *rig) { r.self.Links[0].Carrier = false }
	tell(t, []story{
		{"in good time", []step{one.speaks, wait(2*refresh - time.Second), check(1)}, oneHeld + " ask:node:a0"},
		{"too late", []step{one.speaks, wait(2 * refresh), check(1)}, "a0=a(10 aware [.1] probe) ask:node:a0"},
		{"each port answers for itself", half[:3], twoHeld + " ask:node:a0"},
		{"both have", after(half[:3], two.from(portAddr(0x20)).speaks), twoHeld},
		{"one is silent", half, "a0=a(10 aware [.1], 20 aware [.2] probe) ask:kernel:.2"},
		{"but its kernel answers", after(half, arp(0x20, 2)), twoHeld},
		{"or does not", after(half, silence), "a0=a(10 aware [.1], 20 aware [.2] unreachable)"},
		{"and no sibling can vouch for it", after(half, silence, two.next(two.Record.Endpoints...).speaks), "a0=a(10 aware [.1], 20 aware [.2] unreachable)"},
		{"a port on another rail is vouched for", []step{node(0xa0, "a", up(0x10, 1), up(0x20)).speaks, check(1), node(0xa0, "a", up(0x10, 1), up(0x20)).speaks}, "a0=a(10 aware [.1], 20 aware [])"},
		{"the engine is silent", mute, "a0=a(10 legacy [.1] probe, 20 legacy [.2] probe) ask:demoted:.1 ask:demoted:.2"},
		{"and so is one kernel", after(mute, arp(0x10, 1), silence), "a0=a(10 legacy [.1], 20 legacy [.2] unreachable)"},
		{"the engine is back", after(mute, silence, two.speaks, two.from(portAddr(0x20)).speaks), twoHeld},
		{"but only sends", after(mute, silence, two.unprompted().speaks), "a0=a(10 aware [.1] unreachable, 20 aware [.2] unreachable)"},
		{"a legacy host is silent", []step{arp(0x10, 1), check(1), silence}, "10=(10 legacy [.1] unreachable)"},
		{"for one of its IPs", []step{arp(0x10, 1), arp(0x10, 2), wait(refresh), check(1), arp(0x10, 2), silence}, "10=(10 legacy [.2])"},
		{"for all of them", []step{arp(0x10, 1), arp(0x10, 2), wait(refresh), check(1), silence}, "10=(10 legacy [.1 .2] unreachable)"},
		{"its engine is invited once more", []step{arp(0x10, 1), check(1), arp(0x10, 1), wait(time.Second)}, "10=(10 legacy [.1]) ask:engine:.1"},
		{"and then not for a while", []step{arp(0x10, 1), check(1), arp(0x10, 1), check(1)}, "10=(10 legacy [.1]) ask:ip:.1"},
		{"silence says nothing if our link is down", []step{one.speaks, arp(0x30, 3), check(1), check(3), unplug, silence}, "30=(30 legacy [.3]) " + oneHeld},
		{"the SA's refusal starts one", []step{one.speaks, refused}, oneHeld + " ask:node:a0"},
	})
}

func TestClaims(t *testing.T) {
	const second = time.Second
	sameName, sameGUID, sameIP := node(0xb0, "a", up(0x30, 3)), node(0xa0, "b", up(0x30, 3)).restarted(), node(0xb0, "b", up(0x30, 1))
	asks := func(e engine) engine { e.Kind = wire.Request; return e }
	tell(t, []story{
		{"our IP", []step{arp(0x10, 238)}, "10=(10 legacy [] stale) conflict:ip"},
		{"our name and address", []step{node(0xa0, "me", up(0x10, 1), up(0xee, 2)).speaks}, "a0=(10 aware [.1]) conflict:name"},
		{"our GUID", []step{node(0xee, "a", up(0x10, 1)).speaks}, "drop:contested conflict:guid"},
		{"an IP that nobody here uses", []step{arp(0x10, 1), arp(0x30, 1)}, "10=(10 legacy [.1] stale) 30=(30 legacy [] stale)"},
		{"one in use", []step{arp(0x10, 1), use(1), arp(0x30, 1)}, "10=(10 legacy [.1]) 30=(30 legacy [] stale) ask:afresh:.1"},
		{"silence moves it", []step{arp(0x10, 1), use(1), arp(0x30, 1), silence, arp(0x30, 1)}, "30=(30 legacy [.1])"},
		{"an answer keeps it", []step{arp(0x10, 1), use(1), arp(0x30, 1), arp(0x10, 1), arp(0x30, 1), wait(second)}, "10=(10 legacy [.1]) 30=(30 legacy [] stale) ask:engine:.1 conflict:ip"},
		{"flux by the adjacent port", []step{arp(0x10, 1), use(1), arp(0x11, 1), arp(0x10, 1), wait(second)}, "10=(10 legacy [.1]) 11=(11 legacy [] stale) ask:engine:.1 conflict:flux"},
		{"flux by a listed port", []step{two.speaks, arp(0x20, 1)}, twoHeld + " conflict:flux"},
		{"a reboot", []step{arp(0x10, 1), use(1), arpFrom(reborn, 1), silence, arpFrom(reborn, 1)}, "10=(10 legacy [.1])"},
		{"a reboot without its engine", []step{one.speaks, one.leaves, check(1), silence, arpFrom(reborn, 1)}, "a0=a(10 legacy [.1])"},
		{"a record against a recent legacy holder", []step{arp(0x10, 1), sameIP.speaks}, "10=(10 legacy [.1]) b0=b(30 aware []) ask:afresh:.1"},
		{"whose last packet comes late", []step{arp(0x10, 1), use(1), sameIP.speaks, arp(0x10, 1), asks(sameIP).speaks, wait(second), silence, sameIP.speaks}, "b0=b(30 aware [.1])"},
		{"against a long quiet one", []step{arp(0x10, 1), wait(2 * refresh), sameIP.speaks}, "b0=b(30 aware [.1])"},
		{"against an unused aware one, with no broadcast", []step{one.speaks, sameIP.speaks, silence}, "a0=a(10 legacy [.1] unreachable) b0=b(30 aware [])"},
		{"which gives it up", []step{one.speaks, sameIP.speaks, one.next(up(0x10)).speaks, wait(second)}, "a0=a(10 aware []) b0=b(30 aware []) ask:find:.1"},
		{"a name is kept", []step{one.speaks, sameName.speaks, one.speaks, wait(second)}, oneHeld + " b0=(30 aware [.3]) conflict:name"},
		{"but not by a kernel", []step{one.speaks, use(1), sameName.speaks, silence, arp(0x10, 1), sameName.speaks}, "a0=(10 legacy [.1]) b0=a(30 aware [.3])"},
		{"a GUID is kept", []step{one.speaks, sameGUID.speaks, one.speaks, wait(second)}, oneHeld + " drop:contested conflict:guid"},
		{"or goes to new hardware", []step{one.speaks, sameGUID.speaks, silence, sameGUID.speaks}, "a0=b(30 aware [.3]) drop:contested"},
		{"an endpoint is kept", []step{one.speaks, node(0xb0, "b", up(0x30, 3), up(0x10, 1)).speaks, one.speaks, wait(second)}, oneHeld + " b0=b(30 aware [.3]) conflict:endpoint"},
	})
}

func TestEviction(t *testing.T) {
	room := func(nodes int) step { return func(r *rig) { r.Capacity = nodes } }
	tell(t, []story{
		{"the oldest unused node goes", []step{room(2), arp(0x10, 1), use(1), arp(0x20, 2), arp(0x30, 3)}, "10=(10 legacy [.1]) 30=(30 legacy [.3])"},
		{"then one not used lately", []step{arp(0x10, 1), arp(0x20, 2), arp(0x30, 3), use(1), use(2), use(3), room(2), use(2), room(1)}, "20=(20 legacy [.2])"},
	})
}

// A kept answer marks nothing, so it must end when its node's mark is taken off.
func TestEvictionAltersTheNodesThatItSpares(t *testing.T) {
	r := newRig()
	for _, s := range []step{arp(0x10, 1), arp(0x20, 2), use(1), use(2), func(r *rig) { r.Capacity = 1 }} {
		r.do(s)
	}
	if spared := r.Index.GUIDs(); len(spared) != 1 || !slices.Contains(r.last.Altered, spared[0]) || r.last.Evictions != 1 {
		t.Errorf("%v is left after %+v", spared, r.last)
	}
}

func TestLegacyEndpointComesBackOneIPAtATime(t *testing.T) {
	r := newRig()
	for _, s := range []step{arp(0x10, 1), check(1), silence, arp(0x10, 2)} {
		r.do(s)
	}
	if old, latest := r.Index.Confirmed(ipOf(1), pkey), r.Index.Confirmed(ipOf(2), pkey); old != 0 || latest != r.clock {
		t.Errorf("its old IP is confirmed at %d and its new one at %d; want 0 and %d", old, latest, r.clock)
	}
}
