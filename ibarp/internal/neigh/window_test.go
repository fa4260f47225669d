package neigh

import (
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestTheWindowFollowsThePacketsThatChecksTake(t *testing.T) {
	for name, tt := range map[string]struct {
		nodes, ports int
		want         time.Duration
	}{
		"few":                      {250, 2, 3 * time.Second},
		"many":                     {500, 1, 6 * time.Second},
		"eight ports on a subnet":  {125, 8, 6 * time.Second},
		"never wider than refresh": {3000, 1, 30 * time.Second},
	} {
		r := newRig()
		r.Capacity, r.Refresh = 4000, 30*time.Second
		for _, kind := range []wire.Kind{wire.Announcement, wire.Reply} {
			for n := range tt.nodes {
				guid := hw.GUID(0x1000 + 8*n)
				var ports []wire.Endpoint
				for port := range hw.GUID(tt.ports) {
					ports = append(ports, up(guid+port))
				}
				for _, port := range ports {
					e := node(guid, "", ports...).from(port.Addr)
					e.Kind = kind
					r.do(e.speaks)
				}
			}
		}
		if got := r.Windows.For(query.Aware); got != timers.NarrowestWindow {
			t.Errorf("%s: the checks of other hosts have widened the window to %v", name, got)
		}
		for n := range r.Index.Nodes() {
			r.Windows.Use(n.Endpoints[0], r.self.Links[0])
		}
		if got := r.Windows.For(query.Aware); got != tt.want {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
