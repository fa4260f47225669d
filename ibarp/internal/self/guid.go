package self

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// chooseGUID gives the node its GUID, if it has a link yet, and a new incarnation.
func (n *Node) chooseGUID() {
	// A virtual function may be waiting for a guest, so it counts only if there is nothing else.
	n.GUID = cmp.Or(n.configuredGUID, n.lowestPort(false), n.lowestPort(true))
	if n.isGuest = n.GUID == 0; n.isGuest {
		n.GUID = n.madeUpGUID()
	}
	n.Incarnation = wire.Incarnation(rand.Uint64() | 1)
}

func (n *Node) lowestPort(virtual bool) (lowest hw.GUID) {
	for _, l := range n.Links {
		// A child's port GUID is its parent's, and the parent may be in another container.
		if port := l.Addr.GID.GUID(); !l.Child && l.Port.Virtual == virtual && (lowest == 0 || port < lowest) {
			lowest = port
		}
	}
	return lowest
}

// madeUpGUID is for a container. It goes by what lasts longest of the things that tell it
// from the others on its port: a new pod of the same name has another IP and QPN.
func (n *Node) madeUpGUID() hw.GUID {
	if len(n.Links) == 0 {
		return 0
	}
	l := slices.MinFunc(n.Links, func(a, b *Link) int {
		return cmp.Or(cmp.Compare(a.Addr.GID.GUID(), b.Addr.GID.GUID()), cmp.Compare(a.Partition, b.Partition))
	})
	mark := l.Addr.QPN.String()
	if len(l.Prefixes) > 0 {
		mark = l.Prefixes[0].Addr().String()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %v %s", l.Addr.GID.GUID(), l.Partition, cmp.Or(n.Name, mark)))
	// No maker gives out an EUI-64 with the local bit.
	const local, group = 0x02, 0x01
	sum[0] = sum[0]&^group | local
	return hw.GUID(binary.BigEndian.Uint64(sum[:]))
}
