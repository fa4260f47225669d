package neighbours

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says which news has an entry reviewed.

// settleTime lets the kernel and the engine both report a packet that both have read.
// Until then they differ, although neither is wrong.
const settleTime = 20 * time.Millisecond

// An observer takes the news of the kernel and of the engine. It is a type of its own so that these are not methods of the Mender.
type observer struct{ mender *Mender }

// NeighboursListed implements hw.NeighbourObserver.
func (o observer) NeighboursListed(all []hw.NeighbourEntry) {
	m := o.mender
	for _, kernel := range all {
		m.supplier.follow(kernel)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.table.replace(all) {
		o.reviewSoon(e)
	}
}

// NeighbourChanged implements hw.NeighbourObserver.
func (o observer) NeighbourChanged(kernel hw.NeighbourEntry) {
	m := o.mender
	m.supplier.follow(kernel)
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.table.update(kernel); e != nil {
		o.reviewSoon(e)
	}
}

// NeighbourWanted implements hw.NeighbourObserver.
func (o observer) NeighbourWanted(on hw.InterfaceID, ip netip.Addr) {
	o.mender.supplier.answer(key{on, ip})
}

// Claimed implements ibarp.NeighbourFollower.
func (o observer) Claimed(ips []netip.Addr) {
	m := o.mender
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ip := range ips {
		for _, e := range m.table[ip] {
			o.reviewSoon(e)
		}
	}
}

func (o observer) reviewSoon(e *entry) { o.mender.schedule(e, mono.Now().Add(settleTime)) }

// Served implements ibarp.NeighbourFollower. A program is about to connect, so the review does not wait.
func (o observer) Served(ips []netip.Addr, addr hw.Addr) {
	m := o.mender
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ip := range ips {
		for _, e := range m.table[ip] {
			if !e.Addr.Same(addr) {
				e.isWanted = true
				m.schedule(e, mono.Now())
			}
		}
	}
}
