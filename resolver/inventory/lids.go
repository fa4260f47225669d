package inventory

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// maxRails limits the ports that are kept for one LID. Each rail can have one.
const maxRails = 64

// PortsWith returns the ports to which the files give a LID. The caller must not change the result.
func (inv *Inventory) PortsWith(lid hw.LID) []hw.GUID {
	if inv.byLID == nil {
		return nil
	}
	return inv.byLID()[lid]
}

func (inv *Inventory) indexLIDs() map[hw.LID][]hw.GUID {
	ports := map[hw.LID][]hw.GUID{}
	for _, h := range inv.hosts {
		if h == nil {
			continue
		}
		for _, e := range h.Endpoints {
			known := ports[e.LID]
			if e.LID != 0 && len(known) < maxRails && !slices.Contains(known, e.GID.GUID()) {
				ports[e.LID] = append(known, e.GID.GUID())
			}
		}
	}
	return ports
}
