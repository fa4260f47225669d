//go:build fabric

package fabric

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func nameOf(label string) string { return label + "." + rig.Zone }

// becomeAware starts a peer's daemon, and waits until the asker has its record.
func becomeAware(t *testing.T, asker, peer *rig.Host) {
	t.Helper()
	peer.Serve()
	rig.Eventually(t, func() error {
		records, err := asker.TXT(peer.IB[0].Target())
		if err != nil {
			return err
		}
		if len(records) != len(peer.IB) || records[0]["kind"] != "aware" {
			return fmt.Errorf("%s knows %s as %v", asker.Name, peer.Name, records)
		}
		return nil
	})
}

// awaitAddress waits until a name's best record has this port, and this IP as its first.
func awaitAddress(t *testing.T, asker *rig.Host, label, ip string, port rig.Port) {
	t.Helper()
	rig.Eventually(t, func() error {
		records, err := asker.TXT(nameOf(label))
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return fmt.Errorf("%s has no records", label)
		}
		firstIP, _, _ := strings.Cut(records[0]["ip"], ",")
		if records[0]["gid"] != port.GID() || firstIP != ip {
			return fmt.Errorf("%s gives %v, want %s on %s first", label, records, ip, port.GID())
		}
		return nil
	})
	asker.AwaitValue(nameOf(label), dns.TypeA, ip)
}

// connectAt waits for an address as awaitAddress does, and then connects to its holder by name.
func connectAt(t *testing.T, asker *rig.Host, label, ip string, port rig.Port, holder *rig.Host) {
	t.Helper()
	awaitAddress(t, asker, label, ip, port)
	asker.Rping(holder, nameOf(label))
}

func TestAFloatingIPAndItsHolderHaveTheirOwnAddresses(t *testing.T) {
	const floating = "10.0.0.77"
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	a.Serve(shortRefresh, "inventory "+f.File("hosts", "10.0.0.2 heron\n10.0.0.77 scratchfs\n"))
	b.IP("addr add " + floating + "/32 dev ib0")
	connectAt(t, a, "scratchfs", floating, b.Ports[0], b)
	connectAt(t, a, "heron", b.IB[0].IP, b.Ports[0], b)

	becomeAware(t, a, b)
	a.AwaitTXT(nameOf("scratchfs"), b.IB[0].Record("aware").With("ip", floating+","+b.IB[0].IP))
	connectAt(t, a, "scratchfs", floating, b.Ports[0], b)

	// Only the primary IP fails over.
	b.Ports[0].Pull()
	connectAt(t, a, "heron", b.IB[1].IP, b.Ports[1], b)
	a.AwaitTXT(nameOf("scratchfs"))

	// Host c takes the floating IP without announcing it, while b's record still lists it.
	c.IP("addr add " + floating + "/32 dev ib0")
	a.IP("neigh flush dev ib0")
	connectAt(t, a, "scratchfs", floating, c.Ports[0], c)

	b.IP("addr del " + floating + "/32 dev ib0")
	b.Ports[0].Plug()
	becomeAware(t, a, c)
	connectAt(t, a, "scratchfs", floating, c.Ports[0], c)
	a.AwaitValue(b.IB[0].Target(), dns.TypeA, b.IB[0].IP)
}

func TestHostsBehindAProxyHaveTheirOwnAddresses(t *testing.T) {
	f, _ := rig.Start(t)
	a, gateway := f.Host("a"), f.Host("b")
	far := map[string]string{"far1": "10.0.0.161", "far2": "10.0.0.162"}
	a.Serve(shortRefresh, "inventory "+f.File("hosts", "10.0.0.161 far1\n10.0.0.162 far2\n"))

	// The gateway routes the far IPs to c. Host c is on the same switch, so it must not use them in its own ARP.
	c := f.Host("c")
	c.Sysctl("net/ipv4/conf/all/arp_announce", "2")
	gateway.Sysctl("net/ipv4/ip_forward", "1")
	gateway.Sysctl("net/ipv4/conf/ib0/proxy_arp", "1")
	c.IP("addr flush dev ib0", "route add 10.0.0.0/24 via "+gateway.IB[1].IP)
	for _, ip := range far {
		c.IP("addr add " + ip + "/32 dev lo")
		gateway.IP("route add " + ip + " via " + c.IB[1].IP)
	}
	expectEach := func() {
		t.Helper()
		for label, ip := range far {
			awaitAddress(t, a, label, ip, gateway.Ports[0]) // RDMA does not cross an IP router
			a.Ping(nameOf(label))
		}
	}
	expectEach()
	becomeAware(t, a, gateway)
	expectEach()
	a.AwaitTXT(gateway.Target(), gateway.Records("aware")...)

	// One of the far IPs moves to a host on a's side of the gateway.
	d := f.Host("d")
	gateway.IP("route del " + far["far1"])
	d.IP("addr add " + far["far1"] + "/24 dev ib0")
	a.IP("neigh flush dev ib0")
	connectAt(t, a, "far1", far["far1"], d.Ports[0], d)
	awaitAddress(t, a, "far2", far["far2"], gateway.Ports[0])
}

func TestAPortWhoseKernelIgnoresARPIsNotGivenOut(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	b.IP("addr flush dev ib1")
	first := b.IB[0]
	second := b.Configure("ib1", b.Ports[1], "10.0.0.102/24")
	b.Sysctl("net/ipv4/conf/all/rp_filter", "1")
	a.Serve(shortRefresh, "inventory "+f.File("hosts", second.IP+" second\n"))
	daemon := b.Serve()

	a.AwaitTXT(b.Target(), first.Record("aware"), second.Record("aware").With("ip", rig.Absent))
	connectAt(t, a, b.Name, first.IP, first.Port, b)
	daemon.AwaitOutput("rp_filter")
	a.AwaitTXT(nameOf("second"))

	// With a routing table of its own, the second port passes the filter.
	b.IP("route add 10.0.0.0/24 dev ib1 table 101", "rule add from "+second.IP+" table 101")
	a.AwaitTXT(b.Target(), first.Record("aware"), second.Record("aware"))
	a.AwaitValue(second.Target(), dns.TypeA, second.IP)
	a.Rping(b, second.Target())

	// Without that table, and with Linux's default of arp_ignore, the first port answers for both IPs.
	b.IP("rule del from " + second.IP + " table 101")
	b.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	a.AwaitTXT(b.Target(), first.Record("aware"), second.Record("aware").With("ip", rig.Absent))
	a.IP("neigh flush dev ib0")
	connectAt(t, a, "second", second.IP, first.Port, b)
}
