package doctor

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
)

func TestRailsThatShareAnIPSubnet(t *testing.T) {
	for name, c := range map[string]struct {
		answer error
		pkey   string
		down   bool
		want   []Result
	}{
		"one rail":        {pkey: "0xffff", want: []Result{OK}},
		"two rails":       {answer: hw.ErrNoPath, pkey: "0xffff", want: []Result{Fail}},
		"limited members": {answer: hw.ErrNoPath, pkey: "0x7fff", want: []Result{Skip}},
		"no umad":         {answer: hw.ErrNoSAAccess, pkey: "0xffff", want: []Result{Skip}},
		"a port is down":  {answer: hw.ErrNoPath, pkey: "0xffff", down: true},
	} {
		f := healthy()
		m := machine(map[string]string{
			devicesDir + "mlx5_0/ports/1/pkeys/0": "0x7fff",
			devicesDir + "mlx5_0/ports/2/pkeys/3": c.pkey,
		})
		m.QueryPath = func(context.Context, hw.PathQuery) (hw.Path, error) { return hw.Path{}, c.answer }
		shared := linux.SubnetCheck{Subnet: netip.MustParsePrefix("10.0.0.0/16"), Interfaces: []string{"ib0", "ib1"}}
		f.Kernel = &Kernel{Subnets: []linux.SubnetCheck{shared, shared}} // It is listed for two sysctls.
		f.Interfaces[1].Up = !c.down
		f.RailPairs = f.railPairs(t.Context(), m)
		var got []Result
		for _, finding := range Diagnose(f) {
			if finding.Check == "rails" {
				got = append(got, finding.Result)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
