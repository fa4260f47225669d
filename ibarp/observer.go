package ibarp

import (
	"errors"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// An observer keeps the host's callbacks out of the Engine's own methods.
type observer struct{ e *Engine }

var messagePool = sync.Pool{New: func() any { return new(wire.Message) }}

// Received implements hw.Observer.
func (o observer) Received(p hw.Packet) {
	m := messagePool.Get().(*wire.Message)
	defer messagePool.Put(m)
	err := m.Decode(p.ARP)

	o.e.lock()
	defer o.e.unlock()
	switch {
	case errors.Is(err, wire.ErrVersion):
		o.e.reporter.dropped(dropVersion)
	case err != nil:
		o.e.reporter.dropped(neigh.DropMalformed)
	default:
		o.e.reporter.stats.Messages[classOf(m, "in")]++
		o.receive(m, p.Interface, p.Delivery)
	}
}

// NeighbourAnswered implements hw.Observer. The answer counts as an ARP reply.
func (o observer) NeighbourAnswered(n hw.Neighbour) {
	o.e.lock()
	defer o.e.unlock()
	if wire.UsableIP(n.IP) && wire.UsableAddr(n.Addr) {
		o.receive(&wire.Message{Kind: wire.Reply, Sender: n.Addr, SenderIP: n.IP}, n.Interface, hw.Unicast)
	} else {
		o.e.reporter.dropped(neigh.DropMalformed)
	}
}

func (o observer) receive(m *wire.Message, on hw.InterfaceID, by hw.Delivery) {
	if o.e.stopped {
		o.e.reporter.dropped(core.DropNotReady)
	} else if drop := o.e.core.Receive(m, on, by); drop != "" {
		o.e.reporter.dropped(drop)
	}
}

// InterfacesChanged implements hw.Observer.
func (o observer) InterfacesChanged(interfaces []hw.Interface) {
	c := o.e.core
	o.e.lock()
	leftPartition := !o.e.stopped && c.Apply(c.Self.SetInterfaces(c.Now, interfaces))
	o.e.unlock()
	o.e.markStarted()
	if leftPartition {
		o.e.eachNode(Target{}, c.Cache.Prune)
	}
}
