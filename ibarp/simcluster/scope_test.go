package simcluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// pairs gives each endpoint as DEVICE<VIA, and its first IP if it has one.
func pairs(endpoints []query.Endpoint) string {
	var all []string
	for _, e := range endpoints {
		text := e.Device.Device + "<" + e.Via
		if len(e.IPs) > 0 {
			text += "@" + e.IPs[0].String()
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func (h *host) expectPairs(q query.Query, want string) query.Answer {
	h.lab.t.Helper()
	node, err := h.query(q)
	if got := pairs(node.Endpoints); got != want || err != nil {
		h.lab.t.Errorf("%v in %+v gives %q, %v; want %q", q.Target, q.Scope, got, err, want)
	}
	return node
}

// wide adds a host with a port on each of these rails, of which only the first has an interface up.
func (l *lab) wide(rails ...*sim.Rail) *host {
	h := l.bare()
	for n, rail := range rails {
		i := h.add(h.AddPort(rail, sim.PortConfig{}), sim.InterfaceConfig{})
		i.SetUp(n == 0)
		if n == 0 {
			i.AddIP(h.prefix(0))
		}
	}
	return h
}

func TestAScopeGivesWhatItsInterfacesReach(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		hosts := l.strangers(2, ibarp.Config{})
		a, b, old := hosts[0], hosts[1], l.legacy()
		for _, scope := range []query.Scope{{Via: "ib1"}, {Via: "mlx5_1"}, {Among: "x* ib[1-3]"}, {Via: "ib1", PKey: 0x7fff}} {
			for _, target := range []query.Target{byName(b), byIP(b.ip(0)), byGUID(b.guid())} {
				a.engine.Flush(query.Target{})
				node := a.expectPairs(query.Query{Target: target, Scope: scope}, "mlx5_1<ib1@10.1.0.2")
				if len(node.Endpoints) > 0 && node.Endpoints[0].Source != a.ip(1) {
					t.Errorf("the source is %v", node.Endpoints[0].Source)
				}
			}
			a.expectPairs(query.Query{Target: byIP(old.ip(0)), Scope: scope}, "")
			a.expectPairs(query.Query{Host: query.Host{IPs: []netip.Addr{old.ip(0), old.ip(1)}}, Scope: scope}, "<ib1@10.1.0.3")
		}

		b.port(1).Unplug()
		pass(promptly)
		a.expectPairs(query.Query{Target: byName(b), Scope: query.Scope{Via: "ib1"}}, "")
		a.port(1).Unplug()
		pass(announcing)
		before := l.Counts().Sent()
		for scope, want := range map[query.Scope]error{
			{Via: "ib1"}: query.ErrLinkDown, {Via: "ib7"}: query.ErrOffLink, {PKey: 0x8001}: query.ErrOffLink,
			{Among: "ib0", Via: "ib1"}: query.ErrOffLink, {Among: "storage*"}: query.ErrNoInterface,
		} {
			if _, err := a.query(query.Query{Target: query.Target{Name: "absent"}, Scope: scope}); !errors.Is(err, want) {
				t.Errorf("%+v: got %v, want %v", scope, err, want)
			}
		}
		if l.Counts().Sent() != before {
			t.Error("a scope with nothing to ask through sent something")
		}
	})
}

func TestAScopeGivesNoIPThatLeavesByAnotherInterface(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, b := l.gpuHost().start(ibarp.Config{}), l.gpuHost().start(ibarp.Config{})
		pass(announcing)
		b.port(3).Unplug()
		pass(promptly)
		node, err := a.query(query.Query{Target: byIP(b.ip(0)), Scope: query.Scope{Via: "ib3"}})
		if got := pairs(node.Endpoints); err != nil || len(node.Endpoints) != 7 || strings.Contains(got, "@") {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestOneIPInTwoPartitions(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		hosts := l.strangers(4, ibarp.Config{})
		a, b, tenant, outsider := hosts[0], hosts[1], hosts[2], hosts[3]
		join := func(h *host, prefix netip.Prefix) {
			h.port(0).SetBlackHole(true)
			h.port(1).SetBlackHole(true)
			h.add(h.port(0), sim.InterfaceConfig{Name: "ib0.8001", PKey: 0x8001, Child: true, Prefixes: []netip.Prefix{prefix}})
			pass(announcing)
			h.port(0).SetBlackHole(false)
			h.port(1).SetBlackHole(false)
		}
		join(a, a.prefix(0))
		join(tenant, b.prefix(0))
		for _, scope := range []query.Scope{{PKey: 0x8001}, {PKey: 1, Via: "ib0"}, {Via: "ib0-8001"}, {Among: "*.8001"}} {
			for _, target := range []query.Target{byName(tenant), byIP(b.ip(0))} {
				pass(promptly)
				a.engine.Flush(query.Target{})
				if node := a.expectPairs(query.Query{Target: target, Scope: scope}, "mlx5_0<ib0.8001@10.0.0.2"); node.Name != tenant.name {
					t.Errorf("%v in %+v is %s", target, scope, node.Name)
				}
			}
			a.expectPairs(query.Query{Target: byName(outsider), Scope: scope}, "")
		}
		if node := a.expectPairs(query.Query{Target: byIP(b.ip(0)), Scope: query.Scope{Via: "ib0"}}, "mlx5_0<ib0@10.0.0.2"); node.Name != b.name {
			t.Errorf("in the default partition it is %s", node.Name)
		}
	})
}

func TestPortsArePairedByRailOrElseSpread(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		flat := func(ports int) *host {
			h := l.bare()
			for n := range ports {
				h.plug(0, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(n), byte(h.number)}), 16))
			}
			return h
		}
		a := flat(4).start(ibarp.Config{})
		for range 20 {
			like, old := flat(4).start(ibarp.Config{}), flat(4)
			pass(announcing)
			for _, e := range a.find(byName(like)).Endpoints {
				if "mlx5_"+e.Via[2:] != e.Device.Device {
					t.Errorf("%v is reached by %s", e.Device, e.Via)
				}
			}
			var group query.Host
			for _, i := range old.ib {
				group.IPs = append(group.IPs, i.State().Prefixes[0].Addr())
			}
			node, _ := a.query(query.Query{Host: group})
			used := map[string]bool{}
			for _, e := range node.Endpoints {
				used[e.Via] = true
			}
			if len(used) != 4 {
				t.Errorf("a port of ours is idle: %s", pairs(node.Endpoints))
			}
		}
	})
}

// routesToAllPorts gives each true route as VIA>N, where N is the peer's interface.
func (h *host) routesToAllPorts(peer *host, scope query.Scope) (all []string) {
	routes, err := routesOf(h.engine, query.Query{Target: byName(peer), AllPorts: true, Scope: scope})
	for _, r := range routes {
		all = append(all, fmt.Sprintf("%s>%d", r.Via, slices.IndexFunc(peer.ib, func(i *sim.Interface) bool { return h.isTrue(r, i) })))
	}
	if err != nil {
		h.lab.t.Error(err)
	}
	return all
}

func TestPortsWithNoInterfaceUp(t *testing.T) {
	for _, subnets := range []int{1, 3} {
		inLab(t, func(t *testing.T, l *lab) {
			rails := []*sim.Rail{l.rails[0], l.rails[0], l.rails[0]}
			if subnets > 1 {
				rails[1], rails[2] = l.rails[1], l.AddRail(0)
			}
			a, b := l.wide(rails...).start(ibarp.Config{}), l.wide(rails...).start(ibarp.Config{})
			pass(announcing)
			a.expectPairs(query.Query{Target: byName(b), LIDs: true}, "mlx5_0<ib0@10.0.0.2")
			node, _ := a.query(query.Query{Target: byName(b), LIDs: true, AllPorts: true})
			// The SA confirms the LID of each of the two bare ports.
			if len(node.Endpoints) != 3 || node.Endpoints[0].QPN == 0 || l.queries() > 2 {
				t.Fatalf("after %d SA queries, got\n%s", l.queries(), served(node))
			}
			for _, e := range node.Endpoints[1:] {
				if e.QPN != 0 || e.IPs != nil || e.LID == 0 || e.Rate != 100*hw.Gbps {
					t.Errorf("got %+v", e)
				}
			}

			routed := func(scope query.Scope) []string { return a.routesToAllPorts(b, scope) }
			expect := func(got []string, want string) {
				t.Helper()
				if strings.Join(got, " ") != want {
					t.Errorf("on %d subnets the routes are %v, want %s", subnets, got, want)
				}
			}
			expect(slices.Sorted(slices.Values(routed(query.Scope{}))), "ib0>0 ib1>1 ib2>2")
			scoped := routed(query.Scope{Via: "mlx5_2"})
			expect(scoped[:min(1, len(scoped))], "ib2>2")
			if len(scoped) != 4-subnets {
				t.Errorf("on %d subnets, mlx5_2 has the routes %v", subnets, scoped)
			}

			b.port(1).Unplug()
			pass(promptly)
			expect(slices.Sorted(slices.Values(routed(query.Scope{}))), "ib0>0 ib2>2")
			b.port(1).SetLID(77)
			b.port(1).Plug()
			pass(promptly)
			expect(slices.Sorted(slices.Values(routed(query.Scope{}))), "ib0>0 ib1>1 ib2>2")
			b.powerOff()
			pass(window)
			a.expectPairs(query.Query{Target: byName(b), LIDs: true, AllPorts: true}, "")
			pass(time.Minute)
			l.expectSilence()
		})
	}
}

func TestASurveyOfColdHostsIsQuick(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		l.rails[0].LimitSA(openSMRate)
		for range 1 + sized(40, 1000) {
			l.wide(slices.Repeat(l.rails[:1], 8)...).port(0).SetBlackHole(true)
			l.hosts[len(l.hosts)-1].start(ibarp.Config{Paths: ibarp.PathsAuto})
		}
		pass(announcing)
		for _, h := range l.hosts {
			h.port(0).SetBlackHole(false)
		}
		l.SetConditions(busyFabric(0))
		const atOnce = 64 // as ibarpctl asks
		a, peers, start := l.hosts[0], l.hosts[1:], time.Now()
		var group sync.WaitGroup
		for worker := range atOnce {
			group.Go(func() {
				for n := worker; n < len(peers); n += atOnce {
					node, err := a.query(query.Query{Target: byName(peers[n]), Survey: true})
					if err != nil || len(node.Endpoints) != 8 || slices.ContainsFunc(node.Endpoints, func(e query.Endpoint) bool { return e.Via == "" }) {
						t.Errorf("%s: got %s, %v", peers[n].name, pairs(node.Endpoints), err)
					}
				}
			})
		}
		group.Wait()
		took := time.Since(start)
		t.Logf("%d hosts of eight ports: %v, and %d SA queries", len(peers), took, l.queries())
		if took > 5*time.Second || l.queries() > 7*(len(peers)+queriesForTable) {
			t.Error("want 5 s at most, and for each port with no IP a query and a table")
		}
	})
}

func TestAScopeKeepsToItsRailWhereRailsShareAPrefix(t *testing.T) {
	forEachKind(t, func(t *testing.T, l *lab, kind func() *host) {
		isAware := kind().engine != nil
		flat := func() *host {
			h := l.bare()
			for rail := range l.rails {
				h.plug(rail, netip.PrefixFrom(h.ip(rail), 8))
			}
			return h
		}
		a, b := flat().start(ibarp.Config{}), flat()
		if isAware {
			b.start(ibarp.Config{})
		}
		pass(announcing)
		q := query.Query{Host: query.Host{IPs: []netip.Addr{b.ip(0), b.ip(1)}}, Scope: query.Scope{Via: "ib1"}}
		if node, err := a.query(q); err != nil || len(node.Endpoints) != 1 || node.Endpoints[0].GID != gidOf(b.ib[1]) {
			t.Errorf("got %s, %v", pairs(node.Endpoints), err)
		}
		b.port(1).Unplug()
		pass(window)
		a.expectPairs(q, "")
	})
}
