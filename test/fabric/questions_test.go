//go:build fabric

package fabric

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestRpingReachesAPoolBeforeAndAfterItsMemberDies(t *testing.T) {
	f, _ := rig.Start(t)
	a, chosen, other := f.Host("a"), f.Host("b"), f.Host("c")
	a.Launch()
	// Rping runs a server for one connection only. These listeners keep both hosts in the pool meanwhile.
	chosen.ListenTCP(":7174")
	other.ListenTCP(":7174")
	chosen.Launch("publish kv 7174")
	other.Launch("publish kv 7174")
	const pool = "kv.svc." + rig.Zone
	member := func(h *rig.Host, port int) rig.Record {
		return rig.Record{"node": h.Name, "gid": h.Ports[port].GID(), "port": "7174"}
	}
	members := a.AwaitTXT(pool, member(chosen, 0), member(chosen, 1), member(other, 0), member(other, 1))
	if members[0]["node"] != chosen.Name {
		chosen, other = other, chosen
	}
	a.Rping(chosen, pool)

	chosen.Ports[0].Pull()
	chosen.Ports[1].Pull()
	a.AwaitTXT(pool, member(other, 0), member(other, 1))
	a.Rping(other, pool)
}

func TestAScopedNamesConnectionLeavesByItsRail(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Launch()
	b.Launch()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	for rail, own := range a.IB {
		name := "b." + own.Name + ".via." + rig.Zone
		other := a.Ports[1-rail]
		a.AwaitValue(name, dns.TypeA, b.IB[rail].IP)
		before, otherBefore := own.Port.ConnectedBytes(), other.ConnectedBytes()
		a.Rping(b, name)
		if own.Port.ConnectedBytes() == before || other.ConnectedBytes() != otherBefore {
			t.Errorf("the connection to %s did not go by %s alone", name, own.Name)
		}
	}

	// Both rails are one subnet here, so ib1 still reaches b's other port, but not its IP.
	b.Ports[1].Pull()
	a.AwaitTXT("b.ib1.via."+rig.Zone, b.IB[0].Record("aware").With("ip", rig.Absent).With("via", "ib1"))
	rig.Must(t, a.Gives("b.ib1.via."+rig.Zone, dns.TypeA)())
}

func TestRailsFindsAPulledCableOnAPortWithNoIP(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	wide, links := f.WideHost()
	want := []rig.Record{links[0].Record("aware")}
	paths := []rig.Record{links[0].Path()}
	for _, link := range links[1:] {
		wide.IP("link set " + link.Name + " down")
		bare := link.Record("aware")
		bare["qpn"] = rig.Absent
		bare["rdev"] = link.Port.Device()
		bare["rport"] = fmt.Sprint(link.Port.Number)
		bare["rate"] = "40"
		want = append(want, bare)
		paths = append(paths, link.Path())
	}
	a.Launch()
	wide.Launch()
	a.AwaitTXT(wide.Target(), want...)
	a.AwaitTXT(pathTo(wide.Target()), paths...)

	// The wide host has paths from a port whose interface is down.
	from := links[5]
	wide.AwaitTXT(pathTo("a."+from.Name+".via."+rig.Zone),
		a.IB[0].Path().With("slid", from.Port.LID()),
		a.IB[1].Path().With("slid", from.Port.LID()))
	a.Run("ibarpctl", "rails", "b")
	wide.Run("ibarpctl", "rails", "a", "b")

	links[4].Port.Pull()
	dead := regexp.MustCompile(`(?m)^b: ` + links[4].Port.Device() + `/1 is dead`)
	rig.Eventually(t, func() error {
		rails := a.Start("ibarpctl", "rails", "b")
		status := rails.Wait()
		if status != exitFinding || !dead.MatchString(rails.Output()) {
			return fmt.Errorf("status %d:\n%s", status, rails.Output())
		}
		return nil
	})
}

func TestAContainerNeedsNoOptions(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	pod := b.Container("pod", "10.0.0.77/24")
	a.Launch()
	b.Launch()
	var guids []string
	for range 2 {
		daemon := pod.Launch()
		records := a.AwaitTXT(pod.Target(), pod.IB[0].Record("aware"))
		guids = append(guids, records[0]["guid"])
		daemon.Stop()
		a.AwaitTXT(pod.Target(), pod.IB[0].Record("legacy"))
	}
	if guids[0] != guids[1] {
		t.Errorf("the container's GUID changed with its restart: %v", guids)
	}
	hostRecords := a.AwaitTXT(b.Target(), b.Records("aware")...)
	if slices.Contains(guids, hostRecords[0]["guid"]) {
		t.Errorf("the container has its host's GUID: %v", guids)
	}
}

func TestReleaseReadsBarePortsAndPools(t *testing.T) {
	f, _ := rig.Start(t)
	current, old := f.Host("a"), f.Host("b")
	old.UseRelease()
	current.IP("link set ib1 down")
	current.ListenTCP(":7175")
	current.Launch("publish store 7175")
	old.Launch("publish kv 7174")
	member := func(h *rig.Host, port int) rig.Record {
		return rig.Record{"node": h.Name, "gid": h.Ports[port].GID()}
	}

	bare := current.IB[1].Record("aware").With("qpn", rig.Absent).With("ip", rig.Absent)
	old.AwaitTXT(current.Target(), current.IB[0].Record("aware"), bare)

	old.AwaitTXT("store.svc."+rig.Zone, member(current, 0))
	current.AwaitTXT("kv.svc."+rig.Zone, member(old, 0), member(old, 1))
	rig.Must(t, current.Answers("nobody.svc."+rig.Zone, dns.RcodeNameError)())
	if n := old.Metric("arp_drops_total", "malformed"); n != 0 {
		t.Errorf("the release could not read %v messages", n)
	}
}
