package linux

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

func twoPortsInOneSubnet() []netdev {
	devs := []netdev{ipoib(0, 2), ipoib(1, 3)}
	readdress(devs, "10.0.0.1/24", "10.0.0.101/24")
	return devs
}

func readdress(devs []netdev, prefixes ...string) {
	for i, prefix := range prefixes {
		devs[i].prefixes = []netip.Prefix{netip.MustParsePrefix(prefix)}
	}
}

// routeAllBy returns a router that gives every packet the same route.
func routeAllBy(r route) router {
	return func(*netdev, netip.Addr, netip.Addr) route { return r }
}

// routeBySource is a router with a table for each interface.
func routeBySource(dev *netdev, _, _ netip.Addr) route { return route{out: dev.id, bits: 24} }

func TestSharedSubnets(t *testing.T) {
	const (
		linkdown  = " all/ignore_routes_with_linkdown 1 "
		good      = linkdown + " all/arp_announce 2 "
		loosen    = "sysctl -w net.ipv4.conf.ib0.rp_filter=2 net.ipv4.conf.ib1.rp_filter=2"
		announce  = "sysctl -w net.ipv4.conf.ib0.arp_announce=2 net.ipv4.conf.ib1.arp_announce=2"
		dropRoute = "sysctl -w net.ipv4.conf.ib0.ignore_routes_with_linkdown=1 net.ipv4.conf.ib1.ignore_routes_with_linkdown=1"
	)
	for _, c := range []struct {
		name, sysctls, kernel string
		bySource              bool
		change                func([]netdev)
		want                  string
	}{
		{name: "all set", sysctls: good},
		{name: "Linux's defaults", want: announce + "; " + dropRoute},
		{name: "strict", sysctls: good + "all/rp_filter 1", want: loosen},
		{name: "strict on each", sysctls: good + "ib0/rp_filter 1 ib1/rp_filter 1", want: loosen},
		{name: "strict on the first alone", sysctls: good + "ib0/rp_filter 1"},
		{name: "loose outweighs strict", sysctls: good + "all/rp_filter 2 ib1/rp_filter 1"},
		{name: "arp_filter", sysctls: good + "all/arp_filter 1 ib1/arp_filter 1", want: "sysctl -w net.ipv4.conf.all.arp_filter=0 net.ipv4.conf.ib1.arp_filter=0"},
		{name: "arp_announce 1 allows the subnet's IPs", sysctls: linkdown + "all/arp_announce 1", want: announce},
		{name: "the sender's arp_announce counts", sysctls: linkdown + "ib1/arp_announce 2", want: "sysctl -w net.ipv4.conf.ib0.arp_announce=2"},
		{name: "rules by source", sysctls: linkdown + "all/rp_filter 1 all/arp_filter 1", bySource: true},
		{name: "rules alone", bySource: true, want: dropRoute},
		{name: "no carrier", sysctls: good + "all/rp_filter 1", change: func(d []netdev) { d[1].carrier = false }},
		{name: "an old kernel ignores all", sysctls: good, kernel: "4.18.0-553.el8_10.x86_64", want: dropRoute},
		{name: "but not each", sysctls: good + "ib0/ignore_routes_with_linkdown 1 ib1/ignore_routes_with_linkdown 1", kernel: "4.18.0"},
		{name: "two subnets", change: func(d []netdev) { readdress(d, "10.0.0.1/24", "10.0.1.1/24") }},
		{name: "one within the other", change: func(d []netdev) { readdress(d, "10.0.0.1/16", "10.0.1.1/24") }, bySource: true, want: dropRoute},
		{name: "two partitions", change: func(d []netdev) { d[1].broadcast = hw.BroadcastGroup(0x8001) }},
		{name: "two VRFs", change: func(d []netdev) { d[1].master = 9 }},
		{name: "one port", sysctls: "all/rp_filter 1", change: func(d []netdev) { d[1].addr.GID = d[0].addr.GID }, want: loosen},
		{name: "IPv6", sysctls: good, change: func(d []netdev) { readdress(d, "fd00::1/64", "fd00::2/64") }, want: strings.ReplaceAll(dropRoute, "ipv4", "ipv6")},
		{
			name: "odd names", sysctls: good + "all/rp_filter 1", change: func(d []netdev) { d[0].name, d[1].name = "ib0.8001", "it's" },
			want: `sysctl -w net/ipv4/conf/ib0.8001/rp_filter=2 'net.ipv4.conf.it'\''s.rp_filter=2'`,
		},
	} {
		m := machine{}
		m.set("proc/sys/kernel/osrelease", cmp.Or(c.kernel, "6.1.0-41-amd64"))
		m.setSysctls(c.sysctls)
		devs := twoPortsInOneSubnet()
		if c.change != nil {
			c.change(devs)
		}
		routeOf := routeAllBy(route{out: devs[0].id, bits: 24})
		if c.bySource {
			routeOf = routeBySource
		}
		var fixes []string
		for _, check := range m.tree().checkSubnets(sharedSubnets(devs), routeOf) {
			if check.Fix != "" {
				fixes = append(fixes, check.Fix)
			}
		}
		same(t, c.name, strings.Join(fixes, "; "), c.want)
	}
}

func TestTheLogWarnsOnceOfASharedSubnet(t *testing.T) {
	var out logtest.Buffer
	var w subnetWarner
	log := slog.New(slog.NewTextHandler(&out, nil))
	devs := twoPortsInOneSubnet()
	devs[0].carrier, devs[1].carrier = false, false // Without carrier, this machine's real routes are not asked for.
	var counts []int
	for _, chosen := range []patterns{{"ib2"}, nil, nil} {
		w.look(log, machine{}.tree(), devs, chosen)
		counts = append(counts, out.Count("ib1.ignore_routes_with_linkdown=1"))
	}
	same(t, "warnings after each look", fmt.Sprint(counts), "[0 1 1]")
}
