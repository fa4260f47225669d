package health

import (
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func port(device string, state hw.PortState, rate, best hw.Rate) api.Port {
	return api.Port{Device: device, Port: 1, State: state, Rate: rate * hw.Gbps, BestRate: best * hw.Gbps}
}

func TestFaults(t *testing.T) {
	well := port("a", hw.PortActive, 400, 400)
	spare := port("spare", hw.PortDown, 0, 0)
	for _, c := range []struct {
		expect string
		ports  []api.Port
		want   string
	}{
		{"", []api.Port{well, spare}, ""},
		{"", []api.Port{spare}, "no InfiniBand port has a link"},
		{"", []api.Port{well, port("b", hw.PortDown, 0, 400)}, "b/1 is down"},
		{"", []api.Port{well, port("b", 0, 0, 400)}, "b/1 is missing"},
		{"", []api.Port{well, port("b", hw.PortActive, 100, 400)}, "b/1 runs at 100 Gb/s, not 400"},
		{"2x400", []api.Port{well, port("waits-for-the-sm", hw.PortDown+1, 0, 0)}, ""},
		{"2x400", []api.Port{well, port("always-slow", hw.PortActive, 100, 100)}, "only 1 of 2 ports are up at 400 Gb/s or more"},
		{"1x400", []api.Port{well, port("retired", 0, 0, 400)}, ""},
		{"1x100,1X400", []api.Port{well, port("b", hw.PortActive, 100, 100)}, ""},
		{"1x400,1x100", []api.Port{well, port("b", hw.PortDown, 0, 100)}, "b/1 is down, only 1 of 2 ports are up at 100 Gb/s or more"},
	} {
		var expected rails.Expectation
		if err := expected.Set(c.expect); err != nil && c.expect != "" {
			t.Fatal(err)
		}
		if got := strings.Join(Faults(c.ports, expected), ", "); got != c.want {
			t.Errorf("%q, %+v: got %q, want %q", c.expect, c.ports, got, c.want)
		}
	}
}
