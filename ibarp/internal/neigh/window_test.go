package neigh

import (
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

func TestTheWindowFollowsThePacketsThatChecksTake(t *testing.T) {
	for name, tt := range map[string]struct {
		nodes, ports int
		release      bool
		want         time.Duration
	}{
		"few":                      {250, 2, false, 3 * time.Second},
		"many":                     {500, 1, false, 6 * time.Second},
		"eight ports on a subnet":  {125, 8, false, 6 * time.Second},
		"beside the release":       {125, 1, true, 12 * time.Second},
		"never wider than refresh": {500, 1, true, 30 * time.Second},
	} {
		r := newRig()
		r.Capacity, r.Refresh = 1000, 30*time.Second
		for _, kind := range []wire.Kind{wire.Announcement, wire.Reply} {
			for n := range tt.nodes {
				guid := hw.GUID(0x1000 + 8*n)
				var ports []wire.Endpoint
				for port := range hw.GUID(tt.ports) {
					ports = append(ports, up(guid+port))
				}
				for _, port := range ports {
					e := node(guid, "", ports...).from(port.Addr)
					e.Kind, e.Windowed = kind, !tt.release || n > 0
					r.do(e.speaks)
				}
			}
		}
		if got := r.Window(r.now, Aware); got != tt.want {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
