//go:build fabric

package host

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestInterfacesAgreeWithSysfs(t *testing.T) {
	fabric, sm := rig.Start(t)
	host := fabric.Host("b")
	b := attach(t, host)
	for _, link := range host.IB {
		got, want := b.up(link.Name), link.Record("")
		requireAll(t, got, map[string]bool{
			"has the GID " + want["gid"]:    got.Addr.GID.String() == want["gid"],
			"has the QPN " + want["qpn"]:    got.Addr.QPN.String() == want["qpn"],
			"has the P_Key " + want["pkey"]: got.PKey.String() == want["pkey"],
			"has the LID " + want["lid"]:    got.Port.LID.String() == want["lid"],
			"has the SM's LID":              got.Port.SMLID.String() == sm.Port().LID(),
			"is on its port":                got.Port.ID == hw.PortID{Device: link.Port.Device(), Number: uint8(link.Port.Number)},
		})
	}
	rig.Must(t, inside(host)(func() error {
		listed, err := linux.Interfaces()
		return unless(err == nil && len(listed) == 2 && listed[0].Up(), "Interfaces gives %+v, %v", listed, err)
	}))
	if ports, err := linux.Ports(); err != nil || len(ports) != len(fabric.Ports()) {
		t.Errorf("Ports gives %+v, %v", ports, err)
	}

	host.Sysctl("net/ipv4/conf/all/arp_ignore", "0")
	host.Sysctl("net/ipv4/conf/ib1/arp_ignore", "2")
	b.awaitInterface("ib0", func(i *hw.Interface) bool { return i.AnswersForSiblings })
	b.awaitInterface("ib1", func(i *hw.Interface) bool { return !i.AnswersForSiblings })
}

func TestInterfacesComeAndGo(t *testing.T) {
	fabric, _ := rig.Start(t)
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB, "ib0", "fast*")
	a0 := a.up("ib0")
	b.awaitNames("ib0")

	rig.Must(t, b.host.SetPatterns([]string{"ib*"}))
	b.awaitNames("ib0", "ib1")
	carryAll(a.node, a0, b.node, b.up("ib1"), "chosen on reload")

	hostB.IP("link set ib1 down", "link set ib1 name storage")
	b.awaitNames("ib0")
	hostB.IP("link set storage name ib1")
	b.awaitInterface("ib1", func(i *hw.Interface) bool { return !i.Up() })
	hostB.IP("link set ib1 up")
	carryAll(a.node, a0, b.node, b.up("ib1"), "renamed and back")

	// The interface leaves the namespace and returns while nobody watches. Only its dead socket shows that.
	b.stop()
	hostB.IP("link set ib1 netns a name visitor")
	hostA.IP("link set visitor netns b name ib1")
	hostB.IP("link set ib1 up")
	again := watch(t, b.host, inside(hostB))
	carryAll(a.node, a0, again, again.up("ib1"), "left and came back")
}

func TestAdapterIsRemovedAndComesBack(t *testing.T) {
	fabric, _ := rig.Start(t)
	hostA, hostB := fabric.RootHost(), fabric.Host("b")
	a, b := attach(t, hostA, "ib0", "ib1"), attach(t, hostB)
	b0 := b.up("ib0")
	a.awaitPath(a.up("ib0"), b0)

	// Neither the open umad device nor the rdma_cm membership may hold this up.
	hostA.RemoveHCA()
	a.awaitNames()
	hostA.AddHCA()
	a0 := a.up("ib0")
	carryAll(b.node, b0, a.node, a0, "plugged in again")
	a.awaitPath(a0, b0)
}

func TestConnectedMode(t *testing.T) {
	fabric, _ := rig.Start(t)
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB)
	for _, h := range []*rig.Host{hostA, hostB} {
		h.IP("link set ib0 type ipoib mode connected", "link set ib0 mtu 65520")
		t.Cleanup(func() { h.IP("link set ib0 type ipoib mode datagram") })
	}
	hostA.Ping("10.0.0.2")
	carryAll(a.node, a.up("ib0"), b.node, b.up("ib0"), "connected")
}

func TestChildOfALimitedMember(t *testing.T) {
	fabric := rig.New(t)
	sm := fabric.Manager(1)
	sm.Partitions = "Default=0x7fff, ipoib: ALL=full;\nstorage=0x0123, ipoib: ALL=full, 0x0200000000010101=limited;"
	sm.Start()
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB)
	hostA.Child("ib0.8123", "0x8123", "10.1.0.1/24")
	hostB.Child("ib0.8123", "0x8123", "10.1.0.2/24")
	if held := hostB.Ports[0].Sysfs("pkeys/1"); held != "0x0123" {
		t.Fatalf("b's table holds %s at index 1", held)
	}

	childA, childB, parent := a.up("ib0.8123"), b.up("ib0.8123"), b.up("ib0")
	requireAll(t, childB, map[string]bool{
		"is a child, unlike its parent": childB.Child && !parent.Child,
		"is in its partition":           childB.PKey == 0x8123,
		"is on its parent's port":       childB.Port.ID == parent.Port.ID,
		"has a QPN of its own":          childB.Addr.QPN != parent.Addr.QPN,
	})
	carryAll(a.node, childA, b.node, childB, "to the limited member")
	carryAll(b.node, childB, a.node, childA, "from the limited member")
	if path := b.awaitPath(childB, childA); path.PKey.Partition() != 0x8123 {
		t.Errorf("the path is in partition %v", path.PKey)
	}
	rig.Throughout(t, quiet, func() error {
		leaked := slices.ContainsFunc(b.receivedPackets(), func(p hw.Packet) bool { return p.Interface != childB.ID })
		return unless(!leaked, "a packet left its partition")
	})

	hostB.IP("link delete ib0.8123")
	b.awaitNames("ib0", "ib1")

	container := attach(t, hostB.Container("box", "10.0.0.20/24"))
	if inBox := container.up("ib0"); !inBox.Child || inBox.Port.ID != parent.Port.ID {
		t.Errorf("a container's interface is %+v", inBox)
	}
}

func TestNewPKeyOfAParent(t *testing.T) {
	fabric, sm := rig.Start(t)
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB)
	partition := func(config string, want hw.PKey) {
		sm.Kill()
		sm.Partitions = config
		sm.Start()
		moved := func(i *hw.Interface) bool { return i.Up() && i.PKey == want }
		a0, b0 := a.awaitInterface("ib0", moved), b.awaitInterface("ib0", moved)
		carry(a.node, a0, b.node, b0, hw.Multicast, labelled(want.String(), 100))
		a.awaitPath(a0, b0)
	}
	// The default partition, in which the SA lives, moves to index 1.
	partition("Default=0x7fff, ipoib: ALL=full;\ntenant=0x0456, indx0, ipoib: ALL=full;", 0x8456)
	partition("Default=0x7fff, indx0, ipoib: ALL=full;", hw.DefaultPKey)
}

func TestBondFailsOver(t *testing.T) {
	fabric, _ := rig.Start(t)
	hostA, hostB := fabric.Host("a"), fabric.Host("b")
	a, b := attach(t, hostA), attach(t, hostB)
	a0 := a.up("ib0")
	members := []hw.Interface{b.up("ib0"), b.up("ib1")}
	hostB.Bond("10.0.0.2/24")
	b.awaitNames("bond0")

	for n, member := range members {
		bond := b.awaitInterface("bond0", func(i *hw.Interface) bool { return i.Up() && i.Addr.Same(member.Addr) })
		if bond.Port.ID != member.Port.ID || bond.PKey != hw.DefaultPKey || bond.Child {
			t.Errorf("on %s the bond is %+v", member.Name, bond)
		}
		carryAll(a.node, a0, b.node, bond, "to "+member.Name)
		carryAll(b.node, bond, a.node, a0, "from "+member.Name)
		hostB.Ports[n].Pull()
	}
	b.awaitInterface("bond0", func(i *hw.Interface) bool { return !i.Up() })
}

func TestCloseReleasesEverything(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.RootHost()
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		rig.Must(t, err)
		return len(open)
	}
	before := descriptors()
	goroutines := goleak.IgnoreCurrent()
	for range 5 {
		a := attach(t, host, "ib0", "ib1")
		a.awaitPath(a.up("ib0"), a.up("ib1"))
		rig.Must(t, a.host.Close())
		a.stop()
	}
	goleak.VerifyNone(t, goroutines)
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
}

// IPoIB keeps the packets for a port until it has a path to it. Meanwhile they fill the sender's socket.
func TestUnicastToAbsentPortsBlocksNothingElse(t *testing.T) {
	fabric, sm := rig.Start(t)
	a, b := attach(t, fabric.Host("a")), attach(t, fabric.Host("b"))
	from, to := a.up("ib0"), b.up("ib0")
	carryAll(a.node, from, b.node, to, "before")

	sm.Pause()
	defer sm.Resume()
	var err error
	for port := hw.GUID(1); err == nil && port <= 2000; port++ {
		absent := hw.Addr{QPN: to.Addr.QPN, GID: hw.NewGID(hw.DefaultPrefix, port)}
		err = a.host.Send(from.ID, absent, labelled("held", 1000))
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Fatalf("the socket has not filled up: %v", err)
	}
	carryAll(a.node, from, b.node, to, "after")
}
