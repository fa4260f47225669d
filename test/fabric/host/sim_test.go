package host

import (
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
)

func TestSimulatorKeepsTheContract(t *testing.T) {
	for _, clause := range contract {
		t.Run(clause.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { clause.check(t, simulatedWorld(t)) })
		})
	}
}

func simulatedWorld(t *testing.T) world {
	fabric := sim.New(1)
	rail := fabric.AddRail(0)
	const switchLID = 90
	rail.AddSwitch("simsw0", sim.PortConfig{LID: switchLID})
	addHost := func(n byte) *sim.Host {
		h := fabric.AddHost()
		for port := range byte(2) {
			ip := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, port, n}), 24)
			h.AddInterface(h.AddPort(rail, sim.PortConfig{}), sim.InterfaceConfig{Prefixes: []netip.Prefix{ip}})
		}
		return h
	}
	here := func(do func() error) error { return do() }
	a, b := addHost(1), addHost(2)
	b0 := b.Interfaces()[0]
	return world{
		a:        watch(t, a, here),
		b:        watch(t, b, here),
		rewatch:  func() *node { return watch(t, b, here) },
		addIP:    b0.AddIP,
		removeIP: func(p netip.Prefix) { b0.RemoveIP(p.Addr()) },
		pull:     b0.Port().Unplug,
		plug:     b0.Port().Plug,
		restartSM: func(lid hw.LID) {
			b0.Port().SetLID(lid)
			rail.RestartSM()
		},
		silenceSA: rail.SilenceSA,
		hardenSA:  func() { rail.HardenSA(true) },
		switchLID: func() hw.LID { return switchLID },
	}
}
