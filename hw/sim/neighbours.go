package sim

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file is the kernel's neighbour table, as RDMA uses it. No IP traffic is simulated, so
// nothing ever checks an entry. Unless KeepNeighbours has been called, packets add no entry.

// lockTime is how long after a change to an IPv4 entry Linux ignores an ARP reply that has another address.
const lockTime = time.Second

var _ hw.NeighbourTable = (*Host)(nil)

// A neighbourTable has one interface's entries. The fabric's lock guards it.
type neighbourTable struct {
	iface   *Interface
	entries map[netip.Addr]neighbour
}

type neighbour struct {
	hw.NeighbourEntry
	updated time.Time
	// resolved is nil unless a connection waits for the address. It is closed when that comes.
	resolved chan struct{}
}

// KeepNeighbours makes every kernel add an entry for each host whose request it answers, as Linux does.
// That is off by default, because it takes memory for every pair of hosts.
func (f *Fabric) KeepNeighbours() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepsNeighbours = true
}

// A neighbourWatcher holds what WatchNeighbours has yet to report. The fabric's lock guards it.
type neighbourWatcher struct {
	wake    chan struct{}
	reports []func(hw.NeighbourObserver)
}

// SetNeighbour writes an entry, as `ip neigh replace` does with `nud stale`. The zero address stands for a failed entry.
func (i *Interface) SetNeighbour(ip netip.Addr, addr hw.Addr) {
	i.change(func() { i.neighbours.write(hw.NeighbourEntry{Interface: i.id, IP: ip, Addr: addr}) })
}

// FixNeighbour writes a permanent entry.
func (i *Interface) FixNeighbour(ip netip.Addr, addr hw.Addr) {
	i.change(func() { i.neighbours.write(hw.NeighbourEntry{Interface: i.id, IP: ip, Addr: addr, Permanent: true}) })
}

// Neighbour returns the address to which rdma_cm would connect for an IP, or the zero address.
func (i *Interface) Neighbour(ip netip.Addr) hw.Addr {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.neighbours.entries[ip].Addr
}

func (t *neighbourTable) write(entry hw.NeighbourEntry) {
	if t.entries == nil {
		t.entries = map[netip.Addr]neighbour{}
	}
	resolved := t.entries[entry.IP].resolved
	if resolved != nil && entry.HasAddr() {
		close(resolved)
		resolved = nil
	}
	t.entries[entry.IP] = neighbour{entry, time.Now(), resolved}
	t.iface.host.tellNeighbourWatcher(func(o hw.NeighbourObserver) { o.NeighbourChanged(entry) })
}

func (t *neighbourTable) remove(ip netip.Addr) {
	delete(t.entries, ip)
	t.iface.host.tellNeighbourWatcher(func(o hw.NeighbourObserver) { o.NeighbourChanged(hw.NeighbourEntry{Interface: t.iface.id, IP: ip}) })
}

func (h *Host) tellNeighbourWatcher(report func(hw.NeighbourObserver)) {
	w := h.neighbourWatcher
	if w == nil || h.crashed {
		return
	}
	w.reports = append(w.reports, report)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// readARP has the kernel learn from a standard packet. A gratuitous one, or a request that
// the kernel answers, changes an entry at once. Any other must come after the entry's lockTime.
func (t *neighbourTable) readARP(arrival time.Time, arp []byte) {
	hasTable := t.entries != nil || t.iface.host.fabric.keepsNeighbours
	if !hasTable || len(arp) < standardLen {
		return
	}
	isRequest := bytes.HasPrefix(arp, requestHeader)
	if !isRequest && !bytes.HasPrefix(arp, replyHeader) {
		return
	}
	packet := readAddresses(arp)
	isGratuitous := packet.senderIP == packet.targetIP
	isAnswered := isRequest && t.iface.answers(packet)
	_, exists := t.entries[packet.senderIP]
	if exists || isAnswered && t.iface.host.fabric.keepsNeighbours {
		t.learn(arrival, packet.senderIP, packet.sender, isGratuitous || isAnswered)
	}
}

// learn applies a packet to an entry when the packet arrives.
func (t *neighbourTable) learn(arrival time.Time, ip netip.Addr, addr hw.Addr, overridesLock bool) {
	time.AfterFunc(time.Until(arrival), func() {
		t.iface.host.fabric.mu.Lock()
		defer t.iface.host.fabric.mu.Unlock()
		old := t.entries[ip]
		isLocked := old.HasAddr() && !overridesLock && time.Since(old.updated) <= lockTime
		if old.Addr != addr && !old.Permanent && !isLocked {
			t.write(hw.NeighbourEntry{Interface: t.iface.id, IP: ip, Addr: addr, Supplied: old.Supplied})
		}
	})
}

// WatchNeighbours implements hw.NeighbourTable. A new watcher takes the place of an earlier one.
func (h *Host) WatchNeighbours(ctx context.Context, o hw.NeighbourObserver) error {
	w := &neighbourWatcher{wake: make(chan struct{}, 1)}
	o.NeighboursListed(h.attachNeighbourWatcher(w))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.wake:
		}
		h.fabric.mu.Lock()
		reports := w.reports
		w.reports = nil
		h.fabric.mu.Unlock()
		for _, report := range reports {
			report(o)
		}
	}
}

// attachNeighbourWatcher returns the entries that have an address.
func (h *Host) attachNeighbourWatcher(w *neighbourWatcher) []hw.NeighbourEntry {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.neighbourWatcher = w
	var all []hw.NeighbourEntry
	for _, i := range h.interfaces {
		for _, n := range i.neighbours.entries {
			if n.HasAddr() {
				all = append(all, n.NeighbourEntry)
			}
		}
	}
	return all
}

// SolicitAt implements hw.NeighbourTable.
func (h *Host) SolicitAt(from hw.InterfaceID, to hw.Addr, source, ip netip.Addr) error {
	if !source.Is6() {
		return fmt.Errorf("interface %d has no IPv6 address to ask from", from)
	}
	return h.solicit(from, ip, to)
}
