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

// outcome gives the data of each record, or else what kind of answer it was.
func outcome(m *dns.Msg) []string {
	if m.Rcode != dns.RcodeSuccess {
		return []string{dns.RcodeToString[m.Rcode] + extendedError(m)}
	}
	if len(m.Answer) == 0 {
		return []string{"NODATA"}
	}
	var data []string
	for _, rr := range m.Answer {
		data = append(data, strings.Trim(strings.SplitN(rr.String(), "\t", 5)[4], `"`))
	}
	return data
}

func extendedError(m *dns.Msg) string {
	if opt := m.IsEdns0(); opt != nil {
		for _, option := range opt.Option {
			if ede, ok := option.(*dns.EDNS0_EDE); ok {
				return fmt.Sprintf(" %d: %s", ede.InfoCode, ede.ExtraText)
			}
		}
	}
	return ""
}

func (s *server) want(q string, want ...string) {
	s.t.Helper()
	if diff := cmp.Diff(want, outcome(s.ask(q))); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", q, diff)
	}
}

// await is want for a change that the server has yet to hear of.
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
	return fmt.Sprintf("v=ib1 guid=0002c90300000%02x1 gid=fe80::2:c903:0:%x%d lid=%d qpn=0x000048 pkey=0xffff ip=10.0.%d.%d via=ib%d pref=%d kind=%s src=10.0.%d.1",
		n, n, rail+1, n+100*rail, rail, n, rail, pref, kind, rail)
}

// path returns the record of the path from node01 to host n on a rail.
func path(n, rail, pref int) string {
	return fmt.Sprintf("v=ibpath1 sgid=fe80::2:c903:0:1%d dgid=fe80::2:c903:0:%x%d slid=%d dlid=%d pkey=0xffff sl=0 mtu=4096 rate=100 life=18 tclass=0 flow=0 hop=0 dev=mlx5_%d port=1 pref=%d",
		rail+1, n, rail+1, 1+100*rail, n+100*rail, rail, pref)
}
