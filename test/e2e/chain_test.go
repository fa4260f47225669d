package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

var everyType = []string{
	"A node02", "TXT node02", "TYPE65280 node02", "PTR node02", "TXT _path.node02", "SRV _nfs._rdma.node02", "TXT node04",
	"MX node02", "A a.b",
}

func TestAnswersSurviveOtherPlugins(t *testing.T) {
	ours := ibarpWith("simulate")
	behind := loopback.Port(t) // where forward sends its queries
	s := start(t, block("ib.internal", ours))
	_, err := cluster().Node(2).Engine.Publish("", query.Service{Name: "nfs", Port: 20049})
	check(t, err)
	eventually(t, "the service appears", func() bool { return len(s.ask("SRV _nfs._rdma.node02").Answer) == 2 })
	direct := map[string][]string{}
	for _, q := range everyType {
		direct[q] = outcome(s.ask(q))
	}

	for name, corefile := range map[string]string{
		"nothing": block("ib.internal", ours),
		"cache":   block("ib.internal", "cache {\ndisable success\n}", ours),
		"dnssec":  block("ib.internal", "dnssec {\nkey file "+newKey(t).file+"\n}", ours),
		"forward": block("ib.internal", "forward . 127.0.0.1:"+behind) + block("ib.internal:"+behind, ours),
		"acl":     block("ib.internal", "acl {\nallow net 127.0.0.0/8\nblock\n}", ours),
		"log":     block("ib.internal", "log", ours),
	} {
		check(t, s.reload(corefile))
		for _, network := range []string{"udp", "tcp", "udp"} {
			for _, q := range everyType {
				got := outcome(s.exchange(network, question(q)))
				if diff := cmp.Diff(direct[q], got); diff != "" {
					t.Errorf("%s through %s over %s (-direct +got):\n%s", q, name, network, diff)
				}
			}
		}
	}
	wantContains(t, logged.Take(), `"TXT IN node02.ib.internal. tcp`, "NOERROR qr,aa,rd", "NXDOMAIN qr,aa,rd")
}

func TestACLKeepsQueriesOut(t *testing.T) {
	s := start(t, block("ib.internal", "acl {\nblock type TXT\n}", ibarpWith("simulate")))
	m := s.ask("TXT node02")
	if m.Rcode != dns.RcodeRefused {
		t.Errorf("a blocked query: %v", m)
	}
	s.want("A node02", "10.0.1.2")
}

func TestExtendedErrorSurvivesForward(t *testing.T) {
	behind := loopback.Port(t)
	s := start(t, block("ib.internal", "forward . 127.0.0.1:"+behind)+block("ib.internal:"+behind, ibarpWith("simulate")))
	unplugHost(1)
	s.await("A node02", linkDown)
}

func TestSignaturesVerify(t *testing.T) {
	key := newKey(t)
	s := start(t, block("ib.internal", "dnssec {\nkey file "+key.file+"\n}", ibarpWith("simulate")))
	for _, q := range []string{"A node02", "TXT NODE02", "TYPE65280 node02", "TXT _path.node02", "SOA ib.internal."} {
		records := s.exchange("tcp", question(q).SetEdns0(dns.DefaultMsgSize, true)).Answer
		i := slices.IndexFunc(records, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeRRSIG })
		if i < 1 {
			t.Fatalf("%s is not signed: %v", q, records)
		}
		if err := records[i].(*dns.RRSIG).Verify(key.public, records[:i]); err != nil {
			t.Errorf("%s: %v", q, err)
		}
	}
	denial := s.exchange("tcp", question("MX node02").SetEdns0(dns.DefaultMsgSize, true))
	wantContains(t, denial.String(), "\tNSEC\t", "\tRRSIG\tSOA")
}

type signingKey struct {
	public *dns.DNSKEY
	file   string
}

func newKey(t *testing.T) signingKey {
	t.Helper()
	key := signingKey{file: filepath.Join(t.TempDir(), "key"), public: &dns.DNSKEY{
		Hdr:   dns.RR_Header{Name: "ib.internal.", Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET},
		Flags: dns.ZONE, Protocol: 3, Algorithm: dns.ECDSAP256SHA256,
	}}
	private, err := key.public.Generate(256)
	check(t, err)
	check(t, os.WriteFile(key.file+".key", []byte(key.public.String()+"\n"), 0o600))
	check(t, os.WriteFile(key.file+".private", []byte(key.public.PrivateKeyString(private)), 0o600))
	return key
}
