package choose

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func TestIPsOfALegacyEndpoint(t *testing.T) {
	offLink, low, middle, high := netip.MustParseAddr("9.0.0.1"), ip(0, 2), ip(0, 50), ip(0, 77)
	for _, c := range []struct {
		name    string
		scope   Criteria
		want    []netip.Addr
		primary netip.Addr
	}{
		{"by number", Criteria{}, []netip.Addr{low, middle, high, offLink}, low},
		{"the asked one", Criteria{Target: query.Target{IP: high}}, []netip.Addr{high, low, middle, offLink}, low},
		{"the name's own", Criteria{HostIPs: []netip.Addr{offLink, high, ip(0, 9), middle, high}}, []netip.Addr{high, middle, low, offLink}, high},
		{"both", Criteria{Target: query.Target{IP: low}, HostIPs: []netip.Addr{high}}, []netip.Addr{low, high, middle, offLink}, high},
	} {
		c.scope.Links = linksOn(0)
		for _, heard := range [][]netip.Addr{{offLink, low, middle, high}, {high, middle, offLink, low}} {
			ep := &neigh.Endpoint{IPs: slices.Clone(heard)}
			primaries := slices.DeleteFunc(slices.Clone(heard), func(ip netip.Addr) bool { return !c.scope.IsPrimary(ep, ip) })
			if got, want := fmt.Sprint(c.scope.IPs(ep), primaries, ep.IPs), fmt.Sprint(c.want, []netip.Addr{c.primary}, heard); got != want {
				t.Errorf("%s: the order, the primary one and the cache's are\n%v, want\n%v", c.name, got, want)
			}
		}
	}
}
