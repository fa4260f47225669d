package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw/sim"
)

const linkDown = "SERVFAIL 23: the local link is down"

// wantNegative requires an authoritative NXDOMAIN or NODATA, with the zone's SOA and a TTL of one second.
// Any goroutine may call it.
func (s *server) wantNegative(q, want string) {
	s.t.Helper()
	m, err := s.tryExchange("udp", question(q))
	if err != nil {
		s.t.Errorf("%s: %v", q, err)
		return
	}
	if outcome(m)[0] != want || !m.Authoritative || len(m.Ns) != 1 {
		s.t.Errorf("%s: want an authoritative %s, got %v", q, want, m)
		return
	}

	soa := m.Ns[0].(*dns.SOA)
	lastsASecond := soa.Minttl == 1 && soa.Hdr.Ttl == 1
	if !lastsASecond || !dns.IsSubDomain(soa.Hdr.Name, m.Question[0].Name) {
		s.t.Errorf("%s: wrong SOA %v", q, soa)
	}
}

func TestNobodyAnswers(t *testing.T) {
	s := start(t, simulation())
	var asking sync.WaitGroup
	for _, q := range []string{
		"A node99", "MX node99", "TXT _path.node99", "SRV _x._rdma.node99", "A _rdma.node99",
		"TXT 10-0-0-99.ip", "PTR 99.0.0.10.in-addr.arpa.", "TXT 0002c90300000991.guid",
	} {
		asking.Go(func() { s.wantNegative(q, "NXDOMAIN") })
	}
	asking.Wait()
}

func TestOffLinkAndMisshapenNamesNeverReachTheFabric(t *testing.T) {
	s := start(t, simulation())
	var requests atomic.Int32
	removeTap := cluster().Fabric().Tap(func(frame sim.Frame) {
		const opcodeByte, request = 7, 1
		if frame.From.Host() == cluster().Node(1).Host && frame.ARP[opcodeByte] == request {
			requests.Add(1)
		}
	})
	defer removeTap()
	for _, name := range []string{
		"192-168-0-2.ip", "fd00--2.ip", "_path.192-168-0-2.ip", "2.0.9.10.in-addr.arpa.",
		"a.node02", "*", "-node", `node\.02`, `node\00002`, "_path", "_path.ip", "_rdma", "_path._path.node02", "_x._tcp.node02",
		"10-0-0.ip", "10-0-0-256.ip", "10.0.0.2.ip", "node02.ip", "21.guid", "0000000000000000.guid",
		"x.0.0.10.in-addr.arpa.", "02.0.0.10.in-addr.arpa.", "1.2.0.0.10.in-addr.arpa.",
	} {
		s.wantNegative("TXT "+name, "NXDOMAIN")
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("%d ARP requests went out", n)
	}
	s.want("A node04", "10.0.0.4")
	if requests.Load() == 0 {
		t.Error("the tap sees no requests at all")
	}
}

func TestNoData(t *testing.T) {
	s := start(t, simulation())
	for _, q := range []string{
		"MX node02", "AAAA node02", "SRV node02", "SOA node02", "NS node02", "A _path.node02", "A ib.internal.",
		"TXT ip", "A guid", "SOA ip", "TXT _rdma.node02", "PTR 0.0.10.in-addr.arpa.", "PTR 0.0.d.f.ip6.arpa.",
	} {
		s.wantNegative(q, "NODATA")
	}
}

func TestKnownHostWithNoLiveEndpoint(t *testing.T) {
	s := start(t, simulation("refresh 100ms"))
	var asking sync.WaitGroup
	for _, n := range []int{2, 4} {
		s.ask(fmt.Sprintf("TXT node%02d", n))
		unplugHost(n)
	}
	s.await("A node02", "NODATA")
	for _, q := range []string{"TXT node02", "TXT _path.node02", "A node04", "TXT node04"} {
		asking.Go(func() { s.wantNegative(q, "NODATA") })
	}
	asking.Wait()
}

func TestLocalLinkDown(t *testing.T) {
	s := start(t, simulation())
	s.want("TXT node02", node02...)
	unplugHost(1)
	s.await("A node02", linkDown)
	for _, q := range []string{"A node04", "A node99", "TXT 10-0-0-99.ip", "TXT _path.node02"} {
		s.want(q, linkDown)
	}
	m := s.exchange("udp", question("A node02"))
	if m.Rcode != dns.RcodeServerFailure || m.IsEdns0() != nil {
		t.Errorf("without EDNS, want a bare SERVFAIL: %v", m)
	}

	cluster().Node(1).Interfaces[0].Port().Plug()
	s.await("A node02", "10.0.0.2")
}

func TestSilentSA(t *testing.T) {
	s := start(t, simulation("refresh 100ms"))
	s.want("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
	silence := func(silent bool) {
		cluster().Rail(0).SilenceSA(silent)
		cluster().Rail(1).SilenceSA(silent)
	}

	silence(true)
	s.want("TXT _path.node03", "SERVFAIL 22: the SA did not answer")
	s.await("TXT _path.node02", path(2, 1, 0)+" stale=1", path(2, 0, 1)+" stale=1")
	got := s.addresses("node04")
	if len(got) != 2 || got[0].LID != 0 {
		t.Errorf("want a legacy host's records without LIDs, got %v", got)
	}

	silence(false)
	s.await("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
}

func TestFloodOfAbsentNames(t *testing.T) {
	s := start(t, simulation())
	cluster().Node(1).Interfaces[0].AddIP(netip.MustParsePrefix("10.1.0.1/16"))
	s.await("A 10-1-0-1.ip", "10.1.0.1")
	s.want("TXT node02", node02...)

	// The rate limit cannot let this many lookups through before their deadline.
	const flood = 3000
	conn, err := dns.Dial("udp", s.address())
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	refused := make(chan error, 1)
	go func() { refused <- readUntil(conn, "SERVFAIL 0: too many lookups are waiting for the fabric") }()
	for i := range flood {
		absent := question(fmt.Sprintf("A 10-1-%d-%d.ip", 1+i/250, 1+i%250))
		check(t, conn.WriteMsg(absent.SetEdns0(512, false)))
		if i%20 == 0 {
			s.want("TXT node02", node02...)
		}
	}
	check(t, <-refused)
	s.want("TXT node02", node02...)
}

// readUntil reads NXDOMAIN answers until the wanted one comes.
func readUntil(conn *dns.Conn, want string) error {
	for {
		m, err := conn.ReadMsg()
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", want, err)
		}
		got := outcome(m)[0]
		if got == want {
			return nil
		}
		if got != "NXDOMAIN" {
			return fmt.Errorf("an absent name gave %s", got)
		}
	}
}

func TestFallthrough(t *testing.T) {
	const next = `hosts {
		192.0.2.1 a.b.ib.internal node99.ib.internal
		2001:db8::1 node02.ib.internal
		10.9.0.1 router
		192.0.2.2 www.example.org
		no_reverse
	}`
	s := start(t, block(".", "ibarp ib.internal 10.0.0.0/8 {\nsimulate\nfallthrough ib.internal\n}", next))
	s.want("A node99", "192.0.2.1")
	s.want("A a.b", "192.0.2.1")
	s.want("A www.example.org.", "192.0.2.2")
	s.want("AAAA node02", "NODATA")
	s.want("PTR 1.0.9.10.in-addr.arpa.", "NXDOMAIN")

	unplugHost(1)
	s.await("A node99", linkDown)
}

func TestAuthority(t *testing.T) {
	s := start(t, simulation())
	for _, zone := range []string{"ib.internal.", "10.in-addr.arpa."} {
		s.want("SOA "+zone, "localhost. hostmaster.ib.internal. 1 7200 1800 86400 1")
		s.want("NS "+zone, "localhost.")
	}
	s.want("ANY node02", node02...)
	m := s.exchange("tcp", question("AXFR ib.internal."))
	if m.Rcode != dns.RcodeRefused {
		t.Errorf("a zone transfer: %v", m)
	}
	m = s.exchange("udp", new(dns.Msg).SetNotify("ib.internal."))
	if m.Rcode != dns.RcodeNotImplemented {
		t.Errorf("a notification: %v", m)
	}
}

func TestZones(t *testing.T) {
	s := start(t, block(".", ibarpWith("simulate"), "hosts {\n192.0.2.1 node02\n}"))
	s.want("A node02.ib.internal.", "10.0.1.2")
	s.want("A node02.", "192.0.2.1")

	check(t, s.reload(block("10.0.0.0/24", "ibarp")+
		block("10.0.1.2/32", "ibarp")+
		block("a.example b.example", ibarpWith("simulate", "ttl 9"))))
	s.want("PTR 2.0.0.10.in-addr.arpa.", "node02.a.example.")
	s.want("PTR 2.1.0.10.in-addr.arpa.", "node02.a.example.")
	s.want("NS 2.1.0.10.in-addr.arpa.", "localhost.")
	s.want("PTR 10-0-0-2.ip.b.example.", "node02.b.example.")
	got := outcome(s.ask("A node02"))[0]
	if !strings.HasPrefix(got, "REFUSED") {
		t.Errorf("a zone that is gone gives %s", got)
	}
}
