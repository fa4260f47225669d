package choose

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
)

func TestIPsOfALegacyEndpoint(t *testing.T) {
	offLink, low, middle, high := netip.MustParseAddr("9.0.0.1"), ip(0, 2), ip(0, 50), ip(0, 77)
	for _, c := range []struct {
		name    string
		scope   Scope
		want    []netip.Addr
		primary netip.Addr
	}{
		{"by number", Scope{}, []netip.Addr{low, middle, high, offLink}, low},
		{"the asked one", Scope{IP: high}, []netip.Addr{high, low, middle, offLink}, low},
		{"the name's own", Scope{Own: []netip.Addr{offLink, high, ip(0, 9), middle, high}}, []netip.Addr{high, middle, low, offLink}, high},
		{"both", Scope{IP: low, Own: []netip.Addr{high}}, []netip.Addr{low, high, middle, offLink}, high},
	} {
		c.scope.Links = linksOn(0)
		for _, heard := range [][]netip.Addr{{offLink, low, middle, high}, {high, middle, offLink, low}} {
			ep := &neigh.Endpoint{IPs: slices.Clone(heard)}
			primaries := slices.DeleteFunc(slices.Clone(heard), func(ip netip.Addr) bool { return !IsPrimary(ep, ip, c.scope) })
			if got, want := fmt.Sprint(IPs(ep, c.scope), primaries, ep.IPs), fmt.Sprint(c.want, []netip.Addr{c.primary}, heard); got != want {
				t.Errorf("%s: the order, the primary one and the cache's are\n%v, want\n%v", c.name, got, want)
			}
		}
	}
}
