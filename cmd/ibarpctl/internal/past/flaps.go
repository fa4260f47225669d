package past

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A Port names a port of the cluster. Only an aware host tells its Device and Number.
type Port struct {
	Name   string  `json:"name,omitempty"`
	Device string  `json:"dev,omitempty"`
	Number uint8   `json:"port,omitzero"`
	GUID   hw.GUID `json:"guid"`
}

func portOf(e *api.Event) Port {
	return Port{Name: e.Name, Device: e.Device, Number: e.Port, GUID: e.GUID}
}

// LocalName returns what the port's own host calls it, or "".
func (p Port) LocalName() string {
	if p.Device == "" {
		return ""
	}
	return hw.PortID{Device: p.Device, Number: p.Number}.String()
}

// A Flap sums up the times that one port went down.
type Flap struct {
	Port
	Downs int       `json:"downs"`
	Last  time.Time `json:"last"`
}

// Flaps returns the ports that went down, most often first.
func Flaps(events []api.Event) []Flap {
	byPort := map[hw.GUID]Flap{}
	for i := range events {
		e := &events[i]
		if e.Type == api.PortDown {
			byPort[e.GUID] = Flap{Port: portOf(e), Downs: byPort[e.GUID].Downs + e.Times(), Last: e.Time}
		}
	}
	return slices.SortedFunc(maps.Values(byPort), func(a, b Flap) int {
		return cmp.Or(cmp.Compare(b.Downs, a.Downs), b.Last.Compare(a.Last), cmp.Compare(a.GUID, b.GUID))
	})
}
