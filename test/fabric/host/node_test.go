package host

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// quiet is how long a test waits for what must not happen.
const quiet = time.Second

// A node is a hw.Host that is being watched. It keeps all that the host has reported.
type node struct {
	hw.Host
	t *testing.T
	// stop ends the watch, and waits for that.
	stop func()

	mu         sync.Mutex
	reports    int
	interfaces []hw.Interface
	packets    []hw.Packet
	neighbours []hw.Neighbour
}

// A runner calls a function in the surroundings that a host needs, such as its network namespace.
type runner func(do func() error) error

// watch starts to watch a host, and waits for the first report.
func watch(t *testing.T, h hw.Host, within runner) *node {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	n := &node{Host: h, t: t}
	n.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Watch: %v", err)
		}
	})
	go func() { done <- within(func() error { return h.Watch(ctx, n) }) }()
	t.Cleanup(n.stop)
	rig.Eventually(t, func() error { return unless(n.reportCount() > 0, "no report") })
	return n
}

func (n *node) InterfacesChanged(interfaces []hw.Interface) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.reports++
	n.interfaces = interfaces
}

func (n *node) Received(p hw.Packet) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reports == 0 {
		n.t.Error("a packet came before the interfaces")
	}
	p.ARP = bytes.Clone(p.ARP)
	n.packets = append(n.packets, p)
}

func (n *node) NeighbourAnswered(answer hw.Neighbour) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.neighbours = append(n.neighbours, answer)
}

func (n *node) reportCount() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reports
}

func (n *node) currentInterfaces() []hw.Interface {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.interfaces
}

func (n *node) receivedPackets() []hw.Packet {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.packets)
}

// takeNeighbours returns the answers that have come since it was last called.
func (n *node) takeNeighbours() []hw.Neighbour {
	n.mu.Lock()
	defer n.mu.Unlock()
	answers := n.neighbours
	n.neighbours = nil
	return answers
}

// unless returns an error with this message if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// requireAll fails the test for each claim about a subject that is false.
func requireAll[T hw.Interface | hw.Path | hw.NodeRecord](t *testing.T, subject T, claims map[string]bool) {
	t.Helper()
	for claim, holds := range claims {
		if !holds {
			t.Errorf("it is not true that this %s: %+v", claim, subject)
		}
	}
}

// awaitInterface waits for an interface to be in some state, and returns it.
func (n *node) awaitInterface(name string, wanted func(*hw.Interface) bool) hw.Interface {
	n.t.Helper()
	var found hw.Interface
	rig.Eventually(n.t, func() error {
		interfaces := n.currentInterfaces()
		for _, iface := range interfaces {
			if iface.Name == name && wanted(&iface) {
				found = iface
				return nil
			}
		}
		return fmt.Errorf("%s is not as wanted among %+v", name, interfaces)
	})
	return found
}

// up waits for an interface to be up, and returns it.
func (n *node) up(name string) hw.Interface {
	n.t.Helper()
	return n.awaitInterface(name, (*hw.Interface).Up)
}

// awaitNames waits until the host has exactly these interfaces, which are given in alphabetical order.
func (n *node) awaitNames(want ...string) {
	n.t.Helper()
	rig.Eventually(n.t, func() error {
		var names []string
		for _, iface := range n.currentInterfaces() {
			names = append(names, iface.Name)
		}
		slices.Sort(names)
		return unless(slices.Equal(names, want), "the interfaces are %v, not %v", names, want)
	})
}

func (n *node) heard(on hw.Interface, by hw.Delivery, arp []byte) bool {
	return slices.ContainsFunc(n.receivedPackets(), func(p hw.Packet) bool {
		return p.Interface == on.ID && p.Delivery == by && bytes.Equal(p.ARP, arp)
	})
}

// neverHears requires that a packet has not arrived, and does not arrive soon.
func (n *node) neverHears(on hw.Interface, by hw.Delivery, arp []byte) {
	n.t.Helper()
	rig.Throughout(n.t, quiet, func() error {
		return unless(!n.heard(on, by, arp), "%s has heard %d bytes by delivery %d", on.Name, len(arp), by)
	})
}

// repeat sends until the check passes, because IPoIB often loses the first packets to a peer.
func repeat(t *testing.T, send, check func() error) {
	t.Helper()
	rig.Eventually(t, func() error {
		err := send()
		time.Sleep(50 * time.Millisecond)
		return errors.Join(err, check())
	})
}

// carry requires that a packet gets from one interface to another, intact.
func carry(a *node, from hw.Interface, b *node, to hw.Interface, by hw.Delivery, arp []byte) {
	a.t.Helper()
	dst := map[hw.Delivery]hw.Addr{
		hw.Unicast:   to.Addr,
		hw.Broadcast: from.Broadcast,
		hw.Multicast: hw.ExtendedGroup(from.Broadcast),
	}[by]
	send := func() error { return a.Send(from.ID, dst, arp) }
	repeat(a.t, send, func() error {
		return unless(b.heard(to, by, arp), "%s has not heard %d bytes by delivery %d", to.Name, len(arp), by)
	})
}

// carryAll requires that all three deliveries work. The label tells its packets from earlier ones.
func carryAll(a *node, from hw.Interface, b *node, to hw.Interface, label string) {
	a.t.Helper()
	for _, by := range []hw.Delivery{hw.Unicast, hw.Broadcast, hw.Multicast} {
		carry(a, from, b, to, by, labelled(fmt.Sprint(label, by), 100))
	}
}

// labelled returns an ARP packet that no kernel reads, as its addresses have 28 bytes.
func labelled(label string, size int) []byte {
	b := make([]byte, size)
	copy(b, []byte{0, 32, 8, 0, 28, 4, 0, 1})
	copy(b[size-len(label):], label)
	return b
}

const opRequest, opReply = 1, 2

// standard returns an ARP packet in the layout of RFC 4391.
func standard(op uint16, from hw.Addr, fromIP netip.Addr, to hw.Addr, toIP netip.Addr) []byte {
	sender, target := from.Bytes(), to.Bytes()
	header := binary.BigEndian.AppendUint16([]byte{0, 32, 8, 0, hw.AddrLen, 4}, op)
	return slices.Concat(header, sender[:], fromIP.AsSlice(), target[:], toIP.AsSlice())
}

func between(from, to hw.Interface) hw.PathQuery {
	return hw.PathQuery{Port: from.Port.ID, SGID: from.Addr.GID, DGID: to.Addr.GID, PKey: from.PKey}
}

// awaitPath waits for the SA to give a path that leads to the interface's LID.
func (n *node) awaitPath(from, to hw.Interface) (path hw.Path) {
	n.t.Helper()
	rig.Eventually(n.t, func() (err error) {
		path, err = n.QueryPath(n.t.Context(), between(from, to))
		return errors.Join(err, unless(path.DLID == to.Port.LID, "the path leads to LID %v, not %v", path.DLID, to.Port.LID))
	})
	return path
}

// awaitNode waits for the SA to say which port has a LID.
func (n *node) awaitNode(from hw.Interface, lid hw.LID) (record hw.NodeRecord) {
	n.t.Helper()
	rig.Eventually(n.t, func() (err error) {
		record, err = n.QueryLID(n.t.Context(), from.Port.ID, lid)
		return err
	})
	return record
}

func (n *node) awaitError(ctx context.Context, q hw.PathQuery, want error) {
	n.t.Helper()
	rig.Eventually(n.t, func() error {
		_, err := n.QueryPath(ctx, q)
		return unless(errors.Is(err, want), "%+v gives %v, not %q", q, err, want)
	})
}
