//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	linkdown = "ignore_routes_with_linkdown"
	// connectLimit is shorter than the life of a wrong neighbour entry, which is 15 s or more.
	// So a connection cannot succeed by waiting for such an entry to expire.
	connectLimit = 10 * time.Second
	// failureLimit is the wait for a connection that must fail.
	failureLimit = 500 * time.Millisecond
)

// A sharingPair has both ports of each host in 10.0.0.0/24.
type sharingPair struct {
	pair
	t *testing.T
}

func newSharingPair(t *testing.T, prepare func(*rig.Host)) sharingPair {
	t.Helper()
	p := sharingPair{newPair(t), t}
	for _, h := range []*rig.Host{p.a, p.b} {
		h.ShareSubnet()
		h.Sysctl("net/ipv4/conf/all/rp_filter", "1")
		prepare(h)
	}
	p.daemonA = p.a.Launch()
	p.daemonB = p.b.Launch()
	p.a.AwaitServing()
	p.b.AwaitServing()
	return p
}

// subnetFailures requires that doctor fails exactly these checks of shared subnets, and returns them.
func subnetFailures(t *testing.T, h *rig.Host, want ...string) []diagnosis {
	t.Helper()
	failed := slices.DeleteFunc(doctor(t, h), func(d diagnosis) bool { return !strings.Contains(d.Subject, "/") })
	if !slices.EqualFunc(failed, want, func(d diagnosis, check string) bool { return d.Check == check }) {
		t.Fatalf("doctor on %s should fail %q, and fails %+v", h.Name, want, failed)
	}
	return failed
}

// paste runs doctor's fixes as they were printed.
func paste(h *rig.Host, findings ...diagnosis) {
	var script strings.Builder
	for _, d := range findings {
		script.WriteString(d.Fix + "\n")
	}
	h.Run("sh", "-ec", script.String())
}

func (p sharingPair) connects(name string) {
	p.t.Helper()
	rig.Must(p.t, p.a.DialTCP(p.b, name, connectLimit))
	p.a.Rping(p.b, name)
}

func (p sharingPair) cannotConnect(name string) {
	p.t.Helper()
	err := p.a.DialTCP(p.b, name, failureLimit)
	if err == nil {
		p.t.Fatalf("TCP to %s works on a host that doctor fails", name)
	}
}

// pullFirst pulls a host's first cable, and waits until the kernel has marked the port's route.
// That can take a second.
func (p sharingPair) pullFirst(h *rig.Host) {
	p.t.Helper()
	h.Ports[0].Pull()
	rig.Eventually(p.t, func() error {
		routes := h.IP("route show dev ib0")
		if !strings.Contains(routes, "linkdown") {
			return fmt.Errorf("the route has not lost its link: %s", routes)
		}
		return nil
	})
}

// secondIPStaysOnItsPort connects to b's second IP, and reports whether a's kernel then has it on b's second port.
func (p sharingPair) secondIPStaysOnItsPort() bool {
	p.t.Helper()
	second := p.b.IB[1]
	p.a.AwaitValue(second.Target(), dns.TypeA, second.IP)
	p.a.IP("neigh flush dev ib0")
	p.b.IP("neigh flush dev ib0", "neigh flush dev ib1")
	rig.Must(p.t, p.a.DialTCP(p.b, second.Target(), connectLimit))
	neighbour := strings.ReplaceAll(p.a.IP("neigh show "+second.IP), ":", "")
	return strings.Contains(neighbour, second.Port.GUID())
}

func TestSharedSubnetFailsOverOnceDoctorPasses(t *testing.T) {
	p := newSharingPair(t, func(h *rig.Host) { h.Sysctl("net/ipv4/conf/all/arp_filter", "1") })
	a, b, second := p.a, p.b, p.b.IB[1]
	all := []string{"rp_filter", "arp_filter", "arp_announce", linkdown}
	onA := subnetFailures(t, a, all...)
	onB := subnetFailures(t, b, all...)
	filters, announce, dropRoute := onB[:2], onB[2], onB[3]
	a.AwaitTXT(b.Target(), b.IB[0].Record("aware"), second.Record("aware").With("ip", rig.Absent))
	p.connects(b.Target())

	// The test applies each of b's fixes only after it has seen the fault that the fix is for.
	paste(a, onA...)
	paste(b, filters...)

	// The fault shows when b sends an ARP request. If b happens to hear ARP from a first, it sends none.
	rig.Eventually(t, func() error {
		if p.secondIPStaysOnItsPort() {
			return errors.New("arp_announce=0 did no harm")
		}
		return nil
	})
	paste(b, announce)
	if !p.secondIPStaysOnItsPort() {
		t.Fatal("b's first port still claims the second's IP")
	}
	p.connects(second.Target())

	p.pullFirst(b)
	a.AwaitValue(b.Target(), dns.TypeA, second.IP)
	p.cannotConnect(b.Target())
	subnetFailures(t, b, linkdown)
	paste(b, dropRoute)
	p.connects(b.Target())

	b.Ports[0].Plug()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	awaitHealth(t, a)
	awaitHealth(t, b)
	p.pullFirst(a)
	p.connects(b.Target())
	p.connects(second.Target())

	for _, d := range onB {
		if n := strings.Count(p.daemonB.Output(), d.Fix); n != 1 {
			t.Errorf("the log has %q %d times", d.Fix, n)
		}
	}
}

func TestSharedSubnetWithRulesBySource(t *testing.T) {
	p := newSharingPair(t, func(h *rig.Host) {
		for n, link := range h.IB {
			table := fmt.Sprint(100 + n)
			h.IP("route add 10.0.0.0/24 dev "+link.Name+" table "+table, "rule add from "+link.IP+" table "+table)
		}
	})
	a, b := p.a, p.b
	onA := subnetFailures(t, a, linkdown)
	paste(b, subnetFailures(t, b, linkdown)...)
	if !p.secondIPStaysOnItsPort() {
		t.Fatal("b's first port claims the second's IP")
	}

	p.pullFirst(b)
	a.AwaitValue(b.Target(), dns.TypeA, b.IB[1].IP)
	p.connects(b.Target())
	b.Ports[0].Plug()
	a.AwaitTXT(b.Target(), b.Records("aware")...)

	// A new connection has no source address when the kernel routes it, so no rule applies to it.
	p.pullFirst(a)
	p.cannotConnect(b.Target())
	paste(a, onA...)
	p.connects(b.Target())
	p.connects(b.IB[1].Target())
}

func TestSharedSubnetCannotSpanTwoRails(t *testing.T) {
	f := rig.New(t)
	for _, port := range f.Ports() {
		port.PlugInto(port.Number)
	}
	f.Manager(1).Start()
	f.Manager(2).Start()
	a, b := f.Host("a"), f.Host("b")
	for _, h := range []*rig.Host{a, b} {
		h.ShareSubnet()
		h.Sysctl("net/ipv4/conf/all/arp_announce", "2")
		h.Sysctl("net/ipv4/conf/all/"+linkdown, "1")
	}
	a.Serve()
	subnetFailures(t, a, "rails")
	a.AwaitValue(b.IB[1].Target(), dns.TypeA, b.IB[1].IP)
	p := sharingPair{pair: pair{a: a, b: b}, t: t}
	p.cannotConnect(b.IB[1].Target())
}

func TestSharedSubnetFixesSuitNamesWithDots(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	for n, parent := range a.IB {
		child := a.ChildOf(parent, parent.Name+".ffff", "0xffff", fmt.Sprintf("10.9.0.%d/24", n+1))
		a.IP(fmt.Sprintf("addr add fd00::%d/64 dev %s nodad", n+1, child.Name))
	}
	paste(a, subnetFailures(t, a, "arp_announce", linkdown, linkdown)...)
	subnetFailures(t, a)
}
