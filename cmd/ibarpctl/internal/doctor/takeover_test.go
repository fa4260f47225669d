package doctor

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func TestTakeover(t *testing.T) {
	listen := func(f *Facts) {
		f.Listeners = []linux.Listener{{Addr: netip.MustParseAddrPort("10.0.0.1:4420"), Owner: "nvmet_rdma"}}
	}
	const warned = "warn takeover 10.0.0.1"
	for name, c := range map[string]struct {
		spoil       func(*Facts, *api.OwnIP)
		want, words string
	}{
		"a listener within one adapter": {func(f *Facts, _ *api.OwnIP) { listen(f) }, "", ""},
		"a listener across two":         {func(f *Facts, _ *api.OwnIP) { listen(f); f.Interfaces[1].Device = "mlx5_1" }, "warn listener 10.0.0.1:4420", "nvmet_rdma"},
		"no stand-in":                   {func(_ *Facts, ip *api.OwnIP) { ip.StandIns = nil }, warned, "has heard ib0"},
		"none, while off":               {func(f *Facts, ip *api.OwnIP) { ip.StandIns, f.Status.Takeover.On = nil, false }, "", ""},
		"moved":                         {func(_ *Facts, ip *api.OwnIP) { ip.State, ip.MovedTo = api.IPMoved, "ib1" }, warned, "has moved to ib1"},
		"unanswered":                    {func(_ *Facts, ip *api.OwnIP) { ip.State = api.IPUnanswered }, warned, "rp_filter"},
		"arp_filter":                    {func(f *Facts, _ *api.OwnIP) { f.Kernel = &Kernel{FiltersARP: true} }, "warn takeover arp_filter", "third port"},
	} {
		f := healthy()
		f.Status.Takeover = &api.Takeover{On: true, IPs: []api.OwnIP{
			{IP: netip.MustParseAddr("10.0.0.1"), Interface: "ib0", State: api.IPHome, StandIns: []string{"ib1"}},
		}}
		c.spoil(f, &f.Status.Takeover.IPs[0])
		if got, text := problems(t, f); got != c.want || !strings.Contains(text, c.words) {
			t.Errorf("%s: got %q: %s", name, got, text)
		}
	}
}
