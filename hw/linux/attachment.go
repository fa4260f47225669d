package linux

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An attachment is all that a Host holds open on one interface.
type attachment struct {
	arp  *arpSocket
	ndp  *ndpSocket // nil on a kernel without IPv6
	addr atomic.Pointer[hw.Addr]

	// Watch alone uses these.
	broadcast    hw.Addr
	sentinel     sentinel
	stopSentinel context.CancelFunc
}

// attach brings an interface's attachment up to date, or makes a new one. The
// old one stays the caller's to close.
func (h *Host) attach(a *attachment, iface *hw.Interface) (*attachment, error) {
	// A new P_Key means another group to join, and makes queued packets another partition's.
	if a == nil || a.broadcast != iface.Broadcast || !a.arp.bound() {
		var err error
		if a, err = h.newAttachment(iface); err != nil {
			return nil, err
		}
	}
	if a.arp.clogged.Load() {
		_ = a.arp.renewUnicast() // or else at the next look
	}
	addr := iface.Addr
	a.addr.Store(&addr)
	if s := sentinelFor(iface); s != a.sentinel {
		a.stopSentinel()
		a.sentinel, a.stopSentinel = s, h.post(s)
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
	h.readers.Go(func() {
		arp.read(h.drops, func(p hw.Packet) { h.tell(func(o hw.Observer) { o.Received(p) }) })
	})
	if ndp != nil {
		h.readers.Go(func() {
			ndp.read(h.drops, func(n hw.Neighbour) { h.tell(func(o hw.Observer) { o.NeighbourAnswered(n) }) })
		})
	}
	return &attachment{arp: arp, ndp: ndp, broadcast: iface.Broadcast, stopSentinel: func() {}}, nil
}

// post runs a sentinel until stop is called.
func (h *Host) post(s sentinel) (stop context.CancelFunc) {
	if s == (sentinel{}) {
		return func() {}
	}
	ctx, stop := context.WithCancel(h.closing)
	alarm := func() { h.noteReregistration(s.port) }
	blind := func(err error) {
		h.warnedBlind.Do(func() {
			h.log.Warn("cannot see SM restarts, so paths are rechecked by their age alone", "port", s.port, "error", err)
		})
	}
	h.readers.Go(func() { s.run(ctx, alarm, blind) })
	return stop
}

func (a *attachment) close() {
	a.stopSentinel()
	a.arp.close()
	if a.ndp != nil {
		a.ndp.close()
	}
}
