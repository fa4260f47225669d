package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// question reads "TYPE NAME". A name without a last dot lies in ib.internal.
func question(text string) *dns.Msg {
	kind, name, _ := strings.Cut(text, " ")
	if !dns.IsFqdn(name) {
		name += ".ib.internal."
	}
	qtype := dns.StringToType[kind]
	if kind == "TYPE65280" {
		qtype = record.TypeAddress
	}
	return new(dns.Msg).SetQuestion(name, qtype)
}

func (s *server) tryExchange(network string, request *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: patience}
	response, _, err := client.Exchange(request, s.address())
	return response, err
}

func (s *server) exchange(network string, request *dns.Msg) *dns.Msg {
	s.t.Helper()
	response, err := s.tryExchange(network, request)
	check(s.t, err)
	return response
}

func (s *server) ask(q string) *dns.Msg {
	s.t.Helper()
	return s.exchange("udp", question(q).SetEdns0(dns.DefaultMsgSize, false))
}

// outcome returns the data of each record. For an answer with no records, it returns NODATA,
// or the rcode with any Extended DNS Error.
func outcome(m *dns.Msg) []string {
	if m.Rcode != dns.RcodeSuccess {
		return []string{dns.RcodeToString[m.Rcode] + extendedError(m)}
	}
	if len(m.Answer) == 0 {
		return []string{"NODATA"}
	}
	var data []string
	for _, rr := range m.Answer {
		columns := strings.SplitN(rr.String(), "\t", 5) // name, TTL, class, type and data
		data = append(data, strings.Trim(columns[4], `"`))
	}
	return data
}

func extendedError(m *dns.Msg) string {
	opt := m.IsEdns0()
	if opt == nil {
		return ""
	}
	for _, option := range opt.Option {
		if ede, ok := option.(*dns.EDNS0_EDE); ok {
			return fmt.Sprintf(" %d: %s", ede.InfoCode, ede.ExtraText)
		}
	}
	return ""
}

// want asks once, and requires this outcome.
func (s *server) want(q string, want ...string) {
	s.t.Helper()
	got := outcome(s.ask(q))
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", q, diff)
	}
}

// await asks until it gets this outcome. It is for a change that takes time to reach the server.
func (s *server) await(q string, want ...string) {
	s.t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			s.t.Logf("last answer: %q", got)
		}
	}()
	eventually(s.t, fmt.Sprintf("%s gives %q", q, want), func() bool {
		got = outcome(s.ask(q))
		return slices.Equal(got, want)
	})
}

func (s *server) addresses(name string) []record.Address {
	s.t.Helper()
	var addresses []record.Address
	for _, rr := range s.ask("TXT " + name).Answer {
		address, err := record.ParseAddress(rr.(*dns.TXT).Txt[0])
		check(s.t, err)
		addresses = append(addresses, address)
	}
	return addresses
}

// address returns the record of host n's port on a rail, as the simulator's plan has it.
func address(n, rail, pref int) string {
	kind := fmt.Sprintf("aware rdev=mlx5_%d rport=1 rate=100", rail)
	if n%4 == 0 {
		kind = "legacy"
	}
	return fmt.Sprintf("v=ib1 guid=0002c90300000%02x1 gid=%s lid=%d qpn=0x000048 pkey=0xffff", n, gid(n, rail), lid(n, rail)) +
		fmt.Sprintf(" ip=10.0.%d.%d via=ib%d pref=%d kind=%s src=10.0.%d.1", rail, n, rail, pref, kind, rail)
}

// path returns the record of the path from node01 to host n on a rail.
func path(n, rail, pref int) string {
	return fmt.Sprintf("v=ibpath1 sgid=%s dgid=%s slid=%d dlid=%d", gid(1, rail), gid(n, rail), lid(1, rail), lid(n, rail)) +
		" pkey=0xffff sl=0 mtu=4096 rate=100 life=18 tclass=0 flow=0 hop=0" +
		fmt.Sprintf(" dev=mlx5_%d port=1 pref=%d", rail, pref)
}

func gid(n, rail int) string { return fmt.Sprintf("fe80::2:c903:0:%x%d", n, rail+1) }

func lid(n, rail int) int { return n + 100*rail }
