package linux

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestUnansweredIPs(t *testing.T) {
	byFirst := routeAllBy(route{out: 1, bits: 24})
	for _, c := range []struct {
		name, sysctls string
		routeOf       router
		change        func(*netdev)
		want          string
	}{
		{name: "no filter", routeOf: byFirst},
		{name: "strict", sysctls: "all/rp_filter 1", routeOf: byFirst, want: "10.0.0.2 10.0.0.77"},
		{name: "loose outweighs strict", sysctls: "all/rp_filter 1 ib1/rp_filter 2", routeOf: byFirst},
		{name: "arp_filter", sysctls: "ib1/arp_filter 1", routeOf: byFirst, want: "10.0.0.2 10.0.0.77"},
		{name: "a table for each", sysctls: "all/rp_filter 1", routeOf: routeBySource},
		{name: "a route to one host", sysctls: "all/rp_filter 1", routeOf: routeAllBy(route{out: 9, bits: 32})},
		{name: "no word from the kernel", sysctls: "all/rp_filter 1", routeOf: routeAllBy(route{})},
		{name: "no carrier", sysctls: "all/rp_filter 1", routeOf: byFirst, change: func(dev *netdev) { dev.carrier = false }},
		{name: "own subnets only", sysctls: "all/arp_ignore 2", want: "192.0.2.7"},
		{name: "never", sysctls: "ib1/arp_ignore 8", want: "10.0.0.2 10.0.0.77 192.0.2.7"},
		{name: "arp off", change: func(dev *netdev) { dev.noARP = true }, want: "10.0.0.2 10.0.0.77 192.0.2.7"},
	} {
		m := machine{}
		m.setSysctls(c.sysctls)
		devs := []netdev{ipoib(0, 2), ipoib(1, 3)}
		devs[0].prefixes = []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}
		for prefix := range strings.FieldsSeq("10.0.0.2/24 10.0.0.77/32 192.0.2.7/32 fd00::2/64") {
			devs[1].prefixes = append(devs[1].prefixes, netip.MustParsePrefix(prefix))
		}
		if c.change != nil {
			c.change(&devs[1])
		}
		m.tree().markUnanswered(devs, func(dev *netdev, from, to netip.Addr) route {
			same(t, "the peer", to.String(), "10.0.0.3")
			return c.routeOf(dev, from, to)
		})
		interfaces, _ := describe(m.tree(), devs, nil)
		same(t, c.name, fmt.Sprint(interfaces[0].Unanswered, interfaces[1].Unanswered), "[] ["+c.want+"]")
	}
}

func TestIPv6AddressesComeOldestFirst(t *testing.T) {
	createdAt := func(stamp uint32, prefix string) netlink.Message {
		m := addrMessage(20, 0, prefix)
		info := encodeStruct(unix.IfaCacheinfo{Cstamp: stamp})
		m.Data = withAttrs(m.Data, func(e *netlink.AttributeEncoder) { e.Bytes(unix.IFA_CACHEINFO, info) })
		return m
	}
	devs := parseNetdevs([]netlink.Message{linkWithAddrLen(unix.ARPHRD_INFINIBAND, 20, hw.AddrLen)}, []netlink.Message{
		createdAt(9, "10.0.0.2/24"), createdAt(1, "10.0.0.77/24"), createdAt(900, "fd00::77/64"), createdAt(100, "fd00::2/64"),
	})
	same(t, "addresses", fmt.Sprint(devs[0].prefixes), "[10.0.0.2/24 10.0.0.77/24 fd00::2/64 fd00::77/64]")
}
