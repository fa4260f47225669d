package ibarp

import (
	"errors"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// An observer takes the host's reports. It is a type of its own so that they are not methods of the Engine.
type observer struct{ engine *Engine }

var messagePool = sync.Pool{New: func() any { return new(wire.Message) }}

// Received implements hw.Observer.
func (o observer) Received(p hw.Packet) {
	m := messagePool.Get().(*wire.Message)
	defer messagePool.Put(m)
	err := m.Decode(p.ARP)

	e := o.engine
	e.lock()
	defer e.unlock()
	switch {
	case errors.Is(err, wire.ErrVersion):
		e.reporter.dropped(dropVersion)
	case err != nil:
		e.reporter.dropped(neigh.DropMalformed)
	default:
		e.reporter.stats.Messages[classOf(m, "in")]++
		o.receive(m, p.Interface, p.Delivery)
	}
}

// NeighbourAnswered implements hw.Observer. The answer counts as an ARP reply.
func (o observer) NeighbourAnswered(n hw.Neighbour) {
	e := o.engine
	e.lock()
	defer e.unlock()
	if !wire.UsableIP(n.IP) || !wire.UsableAddr(n.Addr) {
		e.reporter.dropped(neigh.DropMalformed)
		return
	}
	o.receive(&wire.Message{Kind: wire.Reply, Sender: n.Addr, SenderIP: n.IP}, n.Interface, hw.Unicast)
}

func (o observer) receive(m *wire.Message, on hw.InterfaceID, by hw.Delivery) {
	e := o.engine
	drop := core.DropNotReady
	if !e.stopped {
		drop = e.core.Receive(m, on, by)
	}
	if drop != neigh.NotDropped {
		e.reporter.dropped(drop)
	}
}

// Report takes the SM's report of a port, and passes it on to the other nodes.
func (e *Engine) Report(trap hw.Trap) {
	e.lock()
	defer e.unlock()
	if !e.stopped {
		e.core.Report(trap)
	}
}

// InterfacesChanged implements hw.Observer.
func (o observer) InterfacesChanged(interfaces []hw.Interface) {
	e := o.engine
	leftPartition := false
	e.lock()
	if !e.stopped {
		leftPartition = e.core.SetInterfaces(interfaces)
	}
	e.unlock()
	e.markStarted()
	if leftPartition {
		e.visit(e.allNodes(), e.core.Cache.Prune)
	}
}
