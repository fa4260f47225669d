package plugin

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

func TestTheLargestPoolFitsAMessage(t *testing.T) {
	for _, test := range []struct {
		qtype            uint16
		members, atLeast int
	}{{dns.TypeSRV, 600, 1200}, {dns.TypeSRV, 1000, 1000}, {dns.TypeSRV, 5000, 1300}, {dns.TypeTXT, 1000, 440}} {
		members := make([]query.Answer, test.members)
		for n := range members {
			members[n].Name = fmt.Sprintf("gpu%04d", n)
			for rail := range byte(2) {
				members[n].Endpoints = append(members[n].Endpoints, query.Endpoint{
					GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(0x0002c9030008a25b+n)), LID: hw.LID(1 + n), PKey: hw.DefaultPKey, Via: "ib0",
					IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, rail, byte(n >> 8), byte(n)})}, Source: netip.MustParseAddr("10.0.0.1"),
					Services: []query.Service{{Name: "kv", Port: 7471}},
				})
			}
		}
		q := &resolution{Name: qname.Name{Target: query.Target{Pool: "kv"}}, zone: defaultZone, qtype: test.qtype}
		q.listMembers(members)
		m := newReply(new(dns.Msg).SetQuestion(strings.Repeat(strings.Repeat("a", 62)+".", 4), test.qtype))
		m.add(records(q.records), test.qtype, 5)
		m.SetEdns0(dns.MaxMsgSize, false).Truncate(dns.MaxMsgSize)
		t.Logf("%d members: %d %v records", test.members, len(m.Answer), dns.Type(test.qtype))
		if m.Truncated || len(m.Answer) < test.atLeast {
			t.Errorf("want %d, and no truncation (%v)", test.atLeast, m.Truncated)
		}
	}
}
