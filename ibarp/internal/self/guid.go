package self

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// chooseGUID gives the node a new incarnation and, if it has a link yet, its GUID.
func (n *Node) chooseGUID() {
	// A virtual function may be waiting for a guest, so it counts only if there is no physical port.
	physical := n.lowestPort(false)
	virtual := n.lowestPort(true)
	n.GUID = cmp.Or(n.configuredGUID, physical, virtual)

	n.isGuest = n.GUID == 0
	if n.isGuest && n.HasLinks() {
		n.GUID = n.madeUpGUID()
	}
	n.Incarnation = wire.Incarnation(n.random.Uint64() | 1)
}

// lowestPort returns the lowest GUID of the virtual ports, or of the physical ones, or zero.
func (n *Node) lowestPort(virtual bool) hw.GUID {
	var lowest hw.GUID
	for _, l := range n.Links {
		// A child's port GUID is its parent's, and the parent may be in another container.
		if l.Child || l.Port.Virtual != virtual {
			continue
		}
		if lowest == 0 || l.PortGUID() < lowest {
			lowest = l.PortGUID()
		}
	}
	return lowest
}

// madeUpGUID returns a GUID for a container. It hashes the port with the most lasting
// thing that tells the container from the others there: its name, or else its IP, or else its QPN.
func (n *Node) madeUpGUID() hw.GUID {
	l := slices.MinFunc(n.Links, func(a, b *Link) int {
		return cmp.Or(cmp.Compare(a.PortGUID(), b.PortGUID()), cmp.Compare(a.Partition, b.Partition))
	})
	var identity string
	switch {
	case n.Name != "":
		identity = n.Name
	case len(l.Prefixes) > 0:
		identity = l.Prefixes[0].Addr().String()
	default:
		identity = l.Addr.QPN.String()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %v %s", l.PortGUID(), l.Partition, identity))

	// No maker gives out an EUI-64 with the local bit, so the GUID can be no port's.
	const localBit, groupBit = 0x02, 0x01
	sum[0] = sum[0]&^groupBit | localBit
	return hw.GUID(binary.BigEndian.Uint64(sum[:]))
}
