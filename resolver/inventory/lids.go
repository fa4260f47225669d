package inventory

import (
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// PortsWith returns the ports to which the files give a LID. It must not be changed.
func (inv *Inventory) PortsWith(lid hw.LID) []hw.GUID {
	if inv.byLID == nil {
		return nil
	}
	return inv.byLID()[lid]
}

// indexLIDs is left until someone asks, as few do.
func (inv *Inventory) indexLIDs() map[hw.LID][]hw.GUID {
	const maxRails = 64
	ports := map[hw.LID][]hw.GUID{}
	for _, h := range inv.hosts {
		for i := 0; h != nil && i < len(h.Endpoints); i++ {
			e := &h.Endpoints[i]
			if known := ports[e.LID]; e.LID != 0 && len(known) < maxRails && !slices.Contains(known, e.GID.GUID()) {
				ports[e.LID] = append(known, e.GID.GUID())
			}
		}
	}
	return ports
}

// ParseDescription returns the host and the device that an adapter's description
// names. Each is "" unless it is plainly one, and then has no unusual bytes.
func ParseDescription(description string) (host, device string) {
	host, _, _ = strings.Cut(describedHost(description), ".")
	if words := strings.Fields(description); host != "" && len(words) == 2 && devicePattern.MatchString(words[1]) {
		device = words[1]
	}
	return host, device
}
