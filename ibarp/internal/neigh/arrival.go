package neigh

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// An Arrival is another host's message, and how it came.
type Arrival struct {
	*wire.Message
	Link     *self.Link
	Delivery hw.Delivery
}

func (a Arrival) isFlagged() bool { return a.Sender.Flags&hw.FlagAware != 0 }

// Identified reports whether the sender is aware and gives its GUID.
func (a Arrival) Identified() bool { return a.isFlagged() && a.GUID != 0 }

// isAnswer reports whether the message shows that its sender receives. A port that has gone deaf still sends requests.
func (a Arrival) isAnswer() bool {
	if a.Extended {
		return !a.Unprompted
	}
	return a.Kind == wire.Reply
}

// A Drop says why a packet was discarded, as the metrics name it.
type Drop string

// The cache's reasons.
const (
	NotDropped       Drop = ""
	DropMalformed    Drop = "malformed"
	DropUnidentified Drop = "unidentified"
	DropOutdated     Drop = "outdated"
	DropContested    Drop = "contested"
	DropLimit        Drop = "limit"
)

// Receive learns from a packet. The numbers are those of the steps in docs/maintainers/protocol.md.
func (c *Cache) Receive(a Arrival) Drop {
	switch {
	// 1. A sender that is not flagged as aware brings no GUID.
	case !a.isFlagged():
		return c.receiveStandard(a)
	// 2. An aware sender's address may include its GUID, and its record then comes with it.
	case a.Identified():
		return c.records.receive(a)
	// 3. If it does not, the sender is unidentified until it answers a unicast request.
	case a.Delivery == hw.Multicast:
		return DropUnidentified
	}
	return c.receiveStandard(a)
}
