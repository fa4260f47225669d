package linux

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An attachment holds the sockets that a Host has open on one interface.
type attachment struct {
	arp *arpSocket
	ndp *ndpSocket // This is nil on a kernel without IPv6.
	// addr is the interface's hardware address, which changes when a bond fails over.
	addr atomic.Pointer[hw.Addr]

	// Only Watch uses the rest.
	broadcast           hw.Addr
	reregisterWatch     reregisterWatch
	stopReregisterWatch func()
}

// attach brings an interface's attachment up to date, or makes a new one. The old
// one may be nil. If it is replaced, the caller must close it.
func (h *Host) attach(old *attachment, iface *hw.Interface) (*attachment, error) {
	a := old
	// A new P_Key means another group to join, and the packets in the socket belong to the old partition.
	if a == nil || a.broadcast != iface.Broadcast || !a.arp.isBound() {
		var err error
		a, err = h.newAttachment(iface)
		if err != nil {
			return nil, err
		}
	}
	if a.arp.unicastFull.Load() {
		_ = a.arp.renewUnicast() // If this fails, the next refresh tries again.
	}
	addr := iface.Addr
	a.addr.Store(&addr)
	if watch := reregisterWatchFor(iface); watch != a.reregisterWatch {
		a.stopReregisterWatch()
		a.reregisterWatch = watch
		a.stopReregisterWatch = h.startReregisterWatch(watch)
	}
	return a, nil
}

func (h *Host) newAttachment(iface *hw.Interface) (*attachment, error) {
	arp, err := openARP(iface.ID, hw.ExtendedGroup(iface.Broadcast))
	if err != nil {
		return nil, err
	}
	ndp, err := openNDP(iface.ID, iface.Name)
	if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		arp.close()
		return nil, err
	}
	h.readers.Go(func() { arp.read(h.drops, h.deliverPacket) })
	if ndp != nil {
		h.readers.Go(func() { ndp.read(h.drops, h.deliverNeighbour) })
	}
	return &attachment{arp: arp, ndp: ndp, broadcast: iface.Broadcast, stopReregisterWatch: func() {}}, nil
}

func (h *Host) deliverPacket(p hw.Packet) {
	h.observerMu.RLock()
	defer h.observerMu.RUnlock()
	if h.observer != nil {
		h.observer.Received(p)
	}
}

func (h *Host) deliverNeighbour(n hw.Neighbour) {
	h.observerMu.RLock()
	defer h.observerMu.RUnlock()
	if h.observer != nil {
		h.observer.NeighbourAnswered(n)
	}
}

// startReregisterWatch runs a watch until stop is called. The zero watch does nothing.
func (h *Host) startReregisterWatch(watch reregisterWatch) (stop func()) {
	if watch == (reregisterWatch{}) {
		return func() {}
	}
	reregistered := func() { h.noteReregistration(watch.port) }
	failing := func(err error) {
		h.warnOfNoRDMACM.Do(func() {
			h.log.Warn("cannot see SM restarts, so paths are rechecked by their age alone", "port", watch.port, "error", err)
		})
	}
	ctx, cancel := context.WithCancel(h.closing)
	h.readers.Go(func() { watch.run(ctx, reregistered, failing) })
	return cancel
}

func (a *attachment) close() {
	a.stopReregisterWatch()
	a.arp.close()
	if a.ndp != nil {
		a.ndp.close()
	}
}
