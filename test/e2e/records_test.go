package e2e

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// From node01, the rendezvous hash prefers rail 1 for node02.
var node02 = []string{
	"v=ib1 guid=0002c90300000021 gid=fe80::2:c903:0:22 lid=102 qpn=0x000048 pkey=0xffff ip=10.0.1.2 via=ib1 pref=0 kind=aware rdev=mlx5_1 rport=1 rate=100 src=10.0.1.1",
	"v=ib1 guid=0002c90300000021 gid=fe80::2:c903:0:21 lid=2 qpn=0x000048 pkey=0xffff ip=10.0.0.2 via=ib0 pref=1 kind=aware rdev=mlx5_0 rport=1 rate=100 src=10.0.0.1",
}

func TestEveryTargetHasEveryRecord(t *testing.T) {
	s := start(t, simulation())
	addIPv6(1, 2)
	s.await("AAAA node02", "fd00::2")
	reverse6, _ := dns.ReverseAddr("fd00::2")

	for name, target := range map[string]struct {
		// best is the rail that comes first, and ips is the ip field of the port on rail 0.
		best int
		ips  string
	}{
		"node02":                 {1, "10.0.0.2,fd00::2"},
		"NoDe02.IB.Internal.":    {1, "10.0.0.2,fd00::2"},
		"10-0-0-2.ip":            {0, "10.0.0.2,fd00::2"},
		"10-0-1-2.ip":            {1, "10.0.0.2,fd00::2"},
		"fd00--2.ip":             {0, "fd00::2,10.0.0.2"},
		"2.0.0.10.in-addr.arpa.": {0, "10.0.0.2,fd00::2"},
		reverse6:                 {0, "fd00::2,10.0.0.2"},
		"0002c90300000021.guid":  {0, "10.0.0.2,fd00::2"},
		"0002C90300000022.GUID":  {1, "10.0.0.2,fd00::2"},
	} {
		best, other := target.best, 1-target.best
		withIPs := strings.NewReplacer("10.0.0.2", target.ips).Replace
		if strings.HasPrefix(target.ips, "fd00") {
			withIPs = strings.NewReplacer("10.0.0.2", target.ips, "src=10.0.0.1", "src=fd00::1").Replace
		}
		s.want("TXT "+name, withIPs(address(2, best, 0)), withIPs(address(2, other, 1)))
		s.want("TXT _path."+name, path(2, best, 0), path(2, other, 1))
		s.want("A "+name, cluster().Node(2).IPs[best].String())
		s.want("AAAA "+name, "fd00::2")
		s.want("PTR "+name, "node02.ib.internal.")
		s.wantBinaryLikeText(name)
	}
}

// addIPv6 gives each host N the address fd00::N on rail 0.
func addIPv6(hosts ...int) {
	for _, n := range hosts {
		ip := netip.AddrFrom16([16]byte{0xfd, 15: byte(n)})
		cluster().Node(n).Interfaces[0].AddIP(netip.PrefixFrom(ip, 64))
	}
}

// wantBinaryLikeText requires that a name's binary records say the same as its TXT records.
func (s *server) wantBinaryLikeText(name string) {
	s.t.Helper()
	var decoded []string
	for _, rr := range s.ask("TYPE65280 " + name).Answer {
		rdata, err := hex.DecodeString(rr.(*dns.RFC3597).Rdata)
		check(s.t, err)
		address, err := record.ParseAddressRData(rdata)
		check(s.t, err)
		decoded = append(decoded, address.String())
	}
	s.want("TXT "+name, decoded...)
}

func TestLegacyHost(t *testing.T) {
	s := start(t, simulation())
	s.want("TXT 10-0-0-4.ip", address(4, 0, 0), address(4, 1, 1))
	s.want("TXT 0002c90300000042.guid", address(4, 1, 0), address(4, 0, 1))
	s.want("TXT node04", address(4, 0, 0), address(4, 1, 1))
	s.want("TXT _path.node04", path(4, 0, 0), path(4, 1, 1))
	s.want("PTR 8.1.0.10.in-addr.arpa.", "node08.ib.internal.")
	s.wantBinaryLikeText("node04")

	addIPv6(1, 12)
	s.await("AAAA fd00--c.ip", "fd00::c")
}

func TestHostWithNoName(t *testing.T) {
	s := start(t, simulation())
	host := cluster().Fabric().AddHost()
	port := host.AddPort(cluster().Rail(0), sim.PortConfig{GUID: 0xabc, LID: 77})
	host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.77/24")}})

	s.want("TXT 10-0-0-77.ip", "v=ib1 guid=0000000000000abc gid=fe80::abc lid=77 qpn=0x000048 pkey=0xffff ip=10.0.0.77 via=ib0 pref=0 kind=legacy src=10.0.0.1")
	s.want("PTR 77.0.0.10.in-addr.arpa.", "NODATA")
}

func TestUnidentifiedHostHasNoGUID(t *testing.T) {
	s := start(t, simulation())
	host := cluster().Fabric().AddHost()
	port := host.AddPort(cluster().Rail(0), sim.PortConfig{GUID: 0xabc, LID: 77})
	flagged := host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.77/24")}})
	flagged.SetQPN(0x48, hw.FlagAware)

	s.want("TXT 10-0-0-77.ip", "v=ib1 gid=fe80::abc lid=77 qpn=0x000048 pkey=0xffff ip=10.0.0.77 via=ib0 pref=0 kind=unidentified src=10.0.0.1")
}

func TestOwnNameAndGUID(t *testing.T) {
	s := start(t, simulation("name Login-1", "guid 0x1234"))
	for _, name := range []string{"login-1", "0000000000001234.guid", "10-0-1-1.ip"} {
		got := s.addresses(name)
		if len(got) != 2 || got[0].GUID != 0x1234 {
			t.Errorf("%s: %v", name, got)
		}
		s.want("PTR "+name, "login-1.ib.internal.")
	}
}

func TestAnswerAll(t *testing.T) {
	s := start(t, simulation("answer all"))
	s.want("A node02", "10.0.1.2", "10.0.0.2")
	cluster().Node(2).Interfaces[1].Port().Unplug()
	s.await("A node02", "10.0.0.2")
}

func TestLinkLocalAddressesAreNeverAnswers(t *testing.T) {
	s := start(t, block("ib.internal", ibarpWith("interfaces none", "answer all",
		"inventory "+writeFile(t, "169.254.0.9 a", "fe80::9 a", "10.0.0.9 a"))))
	s.want("A a", "10.0.0.9")
	s.want("AAAA a", "NODATA")
}

func TestFailoverAndNewLID(t *testing.T) {
	s := start(t, simulation())
	s.want("A node02", "10.0.1.2")
	ports := cluster().Node(2).Interfaces

	ports[1].Port().Unplug()
	s.await("A node02", "10.0.0.2")
	s.want("TXT 10-0-1-2.ip", address(2, 0, 0))
	s.want("TXT _path.node02", path(2, 0, 0))

	ports[0].Port().SetLID(99)
	s.await("TXT node02", strings.Replace(address(2, 0, 0), "lid=2 ", "lid=99 ", 1))
	s.want("TXT _path.node02", strings.Replace(path(2, 0, 0), "dlid=2 ", "dlid=99 ", 1))
}

func TestPathModes(t *testing.T) {
	s := start(t, simulation("paths off"))
	s.want("TXT _path.node02", "NODATA")
	s.want("TXT 10-0-0-4.ip",
		strings.Replace(address(4, 0, 0), " lid=4", "", 1), strings.Replace(address(4, 1, 1), " lid=104", "", 1))
	if n := saQueries(); n != 0 {
		t.Errorf("%d SA queries with paths off", n)
	}

	check(t, s.reload(simulation("paths derive")))
	s.want("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
}

func TestStaticRecordsNeedNoFabric(t *testing.T) {
	neighbours := writeFile(t, "10.0.0.7 dev ib0 lladdr 80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:08:a2:5b REACHABLE")
	s := start(t, block("ib.internal 10.in-addr.arpa", ibarpWith("interfaces none", "inventory "+writeFile(t, "10.0.0.7 gpu7")+" "+neighbours)))

	s.want("TXT gpu7", "v=ib1 guid=0002c9030008a25b gid=fe80::2:c903:8:a25b qpn=0x000208 ip=10.0.0.7 pref=0 kind=static")
	s.want("A 0002c9030008a25b.guid", "10.0.0.7")
	s.want("PTR 7.0.0.10.in-addr.arpa.", "gpu7.ib.internal.")
	s.want("TXT _path.gpu7", "NODATA")
	s.want("A gpu8", "NXDOMAIN")
}

func TestHeaders(t *testing.T) {
	for ttl, options := range map[uint32][]string{5: nil, 0: {"ttl 0"}, 60: {"ttl 60"}} {
		s := start(t, simulation(options...))
		for _, q := range []string{"A NoDe02", "TXT NoDe02", "TYPE65280 NoDe02", "PTR NoDe02", "TXT _PATH.NoDe02", "SOA IB.internal.", "NS IB.internal."} {
			m := s.ask(q)
			if !m.Authoritative || len(m.Answer) == 0 || m.Question[0] != question(q).Question[0] {
				t.Fatalf("%s: %v", q, m)
			}
			h := m.Answer[0].Header()
			echoesTheQuestion := h.Name == m.Question[0].Name && h.Rrtype == m.Question[0].Qtype
			if !echoesTheQuestion || h.Ttl != ttl {
				t.Errorf("%s with a TTL of %d: %v", q, ttl, h)
			}
		}
		s.stop()
	}
}

func TestThirtyTwoEndpointsAreTruncated(t *testing.T) {
	s := start(t, simulation())
	host := cluster().Node(2).Host
	for i := range 30 {
		prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(100 + i)}), 24)
		port := host.AddPort(cluster().Rail(0), sim.PortConfig{})
		host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{prefix}})
	}
	eventually(t, "32 records over TCP", func() bool {
		m := s.exchange("tcp", question("TXT node02"))
		return len(m.Answer) == 32 && !m.Truncated
	})
	whole := outcome(s.exchange("tcp", question("TXT node02")))

	for size, request := range map[int]*dns.Msg{
		512:  question("TXT node02"),
		1232: question("TXT node02").SetEdns0(1232, false),
	} {
		m := s.exchange("udp", request)
		m.Compress = true
		if !m.Truncated || m.Len() > size || outcome(m)[0] != whole[0] {
			t.Errorf("in %d bytes, want a truncated answer with the best record first: %v", size, m)
		}
	}
}
