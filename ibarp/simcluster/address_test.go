package simcluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// service is a floating IP as cluster managers add one.
var service = netip.MustParsePrefix("10.0.7.7/32")

func withPeerOfEachKind(t *testing.T, test func(l *lab, kind query.Kind)) {
	for _, kind := range []query.Kind{query.Aware, query.Legacy} {
		t.Run(kind.String(), func(t *testing.T) { inLab(t, func(_ *testing.T, l *lab) { test(l, kind) }) })
	}
}

func (h *host) become(kind query.Kind) *host {
	if kind == query.Aware {
		h.start(ibarp.Config{})
	}
	pass(announcing)
	return h
}

// files stands for an inventory, and asks as a resolver does.
type files []query.Host

func line(name string, ips ...netip.Addr) query.Host { return query.Host{Name: name, IPs: ips} }

func (f files) target(t query.Target) query.Query {
	q := query.Query{Target: t, PrimaryOnly: true}
	for _, host := range f {
		if slices.Contains(host.IPs, t.IP) || slices.Contains(host.Ports, t.GUID) {
			q.Host = host
		}
	}
	return q
}

func (f files) ip(ip netip.Addr) query.Query { return f.target(byIP(ip)) }

// An offer is an endpoint, and the IP that an A record would give for it.
type offer struct {
	on *sim.Interface
	ip netip.Addr
}

// offers fails unless the answer has these endpoints in this order, each with its IP first.
func (h *host) offers(q query.Query, want ...offer) {
	h.lab.t.Helper()
	node, err := h.query(q)
	var got, wanted []string
	for _, e := range node.Endpoints {
		got = append(got, fmt.Sprint(e.GID, e.IPs[:min(1, len(e.IPs))]))
	}
	for _, o := range want {
		ips := slices.DeleteFunc([]netip.Addr{o.ip}, func(ip netip.Addr) bool { return !ip.IsValid() })
		wanted = append(wanted, fmt.Sprint(gidOf(o.on), ips))
	}
	if !slices.Equal(got, wanted) || err != nil && !errors.Is(err, query.ErrNotFound) {
		h.lab.t.Fatalf("%s asked for %v of %v and got %v, %v; want %v\n%s", h.name, q.Target, q.Host.IPs, got, err, wanted, h.cache())
	}
}

// single adds a legacy host with one port, whose first address is the floating one.
func (l *lab) single() *host {
	h := l.bare()
	h.plug(0, service, h.prefix(0))
	return h
}

func TestAFloatingIPAndItsHoldersAreEachTheirOwn(t *testing.T) {
	withPeerOfEachKind(t, func(l *lab, kind query.Kind) {
		a, b := l.aware(), l.single().become(kind)
		f := files{line("scratchfs", service.Addr()), line("heron", b.ip(0))}
		for range 2 {
			for _, group := range f {
				own := offer{b.ib[0], group.IPs[0]}
				a.offers(f.ip(own.ip), own)
				a.offers(query.Query{Host: group}, own)
				a.offers(query.Query{Target: byIP(own.ip)}, own)
			}
		}
		primary := offer{b.ib[0], b.ip(0)}
		a.offers(query.Query{Target: byGUID(b.guid())}, primary)
	})
}

func TestOnlyAPrimaryIPFailsOverToASibling(t *testing.T) {
	withPeerOfEachKind(t, func(l *lab, kind query.Kind) {
		a, b := l.aware(), l.legacy()
		b.ib[0].AddIP(service)
		b.ib[1].AddIP(netip.MustParsePrefix("10.1.7.7/16"))
		b.become(kind)
		f := files{line("heron", b.ip(0), b.ip(1))}
		f[0].Ports = []hw.GUID{b.guid(), gidOf(b.ib[1]).GUID()}
		first, second := offer{b.ib[0], b.ip(0)}, offer{b.ib[1], b.ip(1)}
		a.offers(f.ip(netip.MustParseAddr("10.1.7.7")), offer{b.ib[1], netip.MustParseAddr("10.1.7.7")})
		a.offers(f.ip(service.Addr()), offer{b.ib[0], service.Addr()})
		a.offers(f.ip(b.ip(0)), first, second)
		a.offers(f.ip(b.ip(1)), second, first)

		b.port(0).Unplug()
		pass(window)
		a.offers(f.ip(b.ip(0)), second)
		a.offers(f.ip(service.Addr()))
		a.offers(query.Query{Host: line("scratchfs", service.Addr()), PrimaryOnly: true})

		b.port(0).Plug()
		pass(expiry)
		a.find(byIP(b.ip(0)))
		a.offers(f.ip(b.ip(0)), first, second)
		a.offers(f.ip(service.Addr()), offer{b.ib[0], service.Addr()})
	})
}

// ways are how a host can come to answer for the floating IP.
var ways = map[string]func(*host){
	"held":    func(h *host) { h.ib[0].AddIP(service) },
	"proxied": func(h *host) { h.ib[0].Proxy(service.Addr()) },
}

// departures are how it can cease to.
var departures = map[string]func(*host){
	"removed":   func(h *host) { h.ib[0].RemoveIP(service.Addr()) },
	"unplugged": func(h *host) { h.port(0).Unplug() },
	"off":       (*host).powerOff,
}

func offersService(e query.Endpoint) bool { return e.IPs[0] == service.Addr() }

func TestAFloatingIPIsFollowedWithoutAWord(t *testing.T) {
	for first, give := range ways {
		for how, depart := range departures {
			for second, take := range ways {
				t.Run(first+", "+how+", "+second, func(t *testing.T) {
					forEachPairOfKinds(t, func(l *lab, oldKind, newKind query.Kind) {
						a, old, next := l.aware(), l.legacy().become(oldKind), l.legacy().become(newKind)
						f := files{line("scratchfs", service.Addr()), line("heron", old.ip(0)), line("egret", next.ip(0))}
						give(old)
						pass(announcing)
						a.find(byIP(old.ip(0)))
						a.offers(f.ip(service.Addr()), offer{old.ib[0], service.Addr()})
						pass(checkTime) // for a proxy's last replies

						depart(old)
						take(next)
						pass(window)
						for range 3 { // the old holder is asked first, and a proxy is slow to answer
							if node, _ := a.query(f.ip(service.Addr())); len(node.Endpoints) > 0 {
								break
							}
							pass(checkTime)
						}
						a.offers(f.ip(service.Addr()), offer{next.ib[0], service.Addr()})
						if node, err := a.query(query.Query{Host: f[2]}); err != nil || slices.ContainsFunc(node.Endpoints, offersService) {
							l.t.Errorf("the new holder's name gives %v, %v", node, err)
						}
						a.expectNoConflict()
					})
				})
			}
		}
	}
}

func TestIPsBehindAProxyAreEachTheirOwn(t *testing.T) {
	withPeerOfEachKind(t, func(l *lab, kind query.Kind) {
		a, gateway := l.aware(), l.legacy().become(kind)
		var f files
		for n := range 20 {
			ip := netip.AddrFrom4([4]byte{10, 0, 8, byte(161 + n)})
			gateway.ib[0].Proxy(ip)
			f = append(f, line(fmt.Sprint("far", n), ip))
		}
		for start := time.Now(); time.Since(start) < 3*refresh; pass(700 * time.Millisecond) {
			for _, group := range f {
				own := offer{gateway.ib[0], group.IPs[0]}
				a.offers(f.ip(own.ip), own)
				a.offers(query.Query{Host: group}, own)
			}
		}
		if kind == query.Aware {
			a.expect(byName(gateway), kind, gateway.ib...)
			expectNothingOfTheProxy(a, gateway, f[0].IPs[0])
		}
		gateway.ib[0].RemoveIP(f[0].IPs[0])
		pass(window)
		a.offers(f.ip(f[0].IPs[0]))
		a.offers(f.ip(f[1].IPs[0]), offer{gateway.ib[0], f[1].IPs[0]})
		a.expectNoConflict()
	})
}

func expectNothingOfTheProxy(a, gateway *host, far netip.Addr) {
	if _, err := gateway.engine.Publish("", query.Service{Name: "kv", Port: 7471}); err != nil {
		a.lab.t.Fatal(err)
	}
	pass(promptly)
	own := a.find(byIP(gateway.ip(0)))
	node, err := a.query(files{line("gateway", gateway.ip(0))}.ip(far))
	if err != nil || node.Name != "" || len(node.Endpoints[0].Services) > 0 || len(own.Endpoints[0].Services) != 1 {
		a.lab.t.Errorf("%v gives %+v, %v, and its proxy %+v", far, node, err, own)
	}
}

func TestAProxyForAnIPThatAHostHoldsIsReported(t *testing.T) {
	inLab(t, func(_ *testing.T, l *lab) {
		a, gateway, b := l.aware(), l.legacy().become(query.Aware), l.legacy()
		gateway.ib[0].Proxy(service.Addr())
		a.find(byIP(service.Addr()))
		b.ib[0].AddIP(service)
		b.ib[0].KernelAnnounce()
		pass(2 * checkTime)
		a.expectConflict("ip")
		a.offers(query.Query{Target: byIP(service.Addr())}, offer{gateway.ib[0], service.Addr()})
	})
}

func TestAnIPIsAdvertisedOnlyWhereTheKernelAnswersForIt(t *testing.T) {
	for _, flux := range []bool{false, true} {
		inLab(t, func(t *testing.T, l *lab) {
			b, second := l.bare(), netip.MustParsePrefix("10.0.1.1/16")
			for _, prefix := range []netip.Prefix{b.prefix(0), second} {
				cfg := sim.InterfaceConfig{Prefixes: []netip.Prefix{prefix}, FiltersReversePath: true, AnswersForSiblings: flux}
				b.add(b.AddPort(l.rails[0], sim.PortConfig{}), cfg)
			}
			askers := []*host{b.start(ibarp.Config{})}
			for range 8 {
				askers = append(askers, l.aware())
			}
			pass(announcing)
			for _, a := range askers {
				a.offers(query.Query{Target: byName(b)}, offer{b.ib[0], b.ip(0)}, offer{on: b.ib[1]})
			}
			if b.log.count("ip="+second.Addr().String()) != 1 || b.log.count("rp_filter") == 0 {
				t.Errorf("its log does not say why:\n%s", &b.log)
			}

			a, bySecond := askers[1], query.Query{Target: byIP(second.Addr())}
			b.offers(bySecond, offer{b.ib[1], second.Addr()})
			if flux {
				a.offers(bySecond, offer{b.ib[0], second.Addr()})
			} else {
				a.offers(bySecond)
			}

			b.ib[0].SetUp(false) // which takes its route away
			pass(promptly)
			a.offers(query.Query{Target: byName(b)}, offer{b.ib[1], second.Addr()})
			a.offers(bySecond, offer{b.ib[1], second.Addr()})
		})
	}
}

func TestAPrimaryIPIsFollowedFromAPortThatIsDown(t *testing.T) {
	withPeerOfEachKind(t, func(l *lab, kind query.Kind) {
		a, b := l.pair()
		c, q := l.legacy(), query.Query{Target: byIP(b.ip(0)), PrimaryOnly: true}
		if kind == query.Aware {
			c.start(ibarp.Config{})
		}
		b.port(0).Unplug()
		pass(announcing)
		a.offers(q, offer{b.ib[1], b.ip(1)})
		pass(checkTime)

		c.ib[0].AddIP(b.prefix(0))
		pass(refresh)
		a.find(q.Target) // starts a check, and does not wait for it
		pass(promptly)
		a.offers(q, offer{c.ib[0], b.ip(0)})
	})
}
