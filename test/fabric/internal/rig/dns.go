package rig

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	// Zone is the zone of every daemon.
	Zone         = "ib.internal"
	queryTimeout = 20 * time.Second
)

func (h *Host) dial(network, address string) (conn net.Conn, err error) {
	err = h.inside(func() error {
		conn, err = net.Dial(network, address)
		return err
	})
	return conn, err
}

// Query asks the host's daemon once.
func (h *Host) Query(name string, qtype uint16) (*dns.Msg, error) {
	conn, err := h.dial("udp", h.DNS)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype).SetEdns0(dns.DefaultMsgSize, false)
	client := dns.Client{Timeout: queryTimeout}
	reply, _, err := client.ExchangeWithConn(query, &dns.Conn{Conn: conn})
	return reply, err
}

// values returns the data of an answer's records as text. Any rcode but NOERROR is an error.
func (h *Host) values(name string, qtype uint16) ([]string, error) {
	reply, err := h.Query(name, qtype)
	if err != nil {
		return nil, err
	}
	if reply.Rcode != dns.RcodeSuccess {
		return nil, fmt.Errorf("%s asked for %s and got %s %v", h.Name, name, dns.RcodeToString[reply.Rcode], reply.IsEdns0().Option)
	}
	var values []string
	for _, rr := range reply.Answer {
		values = append(values, strings.Trim(strings.TrimPrefix(rr.String(), rr.Header().String()), `"`))
	}
	return values, nil
}

// TXT returns a name's records, in the order of their pref.
func (h *Host) TXT(name string) ([]Record, error) {
	texts, err := h.values(name, dns.TypeTXT)
	var records []Record
	for _, text := range texts {
		records = append(records, parseRecord(text))
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a["pref"], b["pref"]) })
	return records, err
}

// Serves returns a check that a name has these TXT records, in any order, and no others.
func (h *Host) Serves(name string, want ...Record) func() error {
	return func() error {
		_, err := h.matchTXT(name, want)
		return err
	}
}

// AwaitTXT waits until Serves holds, and returns the records in the order of their pref.
func (h *Host) AwaitTXT(name string, want ...Record) (got []Record) {
	h.t.Helper()
	Eventually(h.t, func() (err error) {
		got, err = h.matchTXT(name, want)
		return err
	})
	return got
}

func (h *Host) matchTXT(name string, want []Record) ([]Record, error) {
	got, err := h.TXT(name)
	if err != nil {
		return nil, err
	}
	if err := match(got, want); err != nil {
		return nil, fmt.Errorf("%s asked for %s and %w", h.Name, name, err)
	}
	return got, nil
}

// Gives returns a check that an answer's records have this data, in this order.
func (h *Host) Gives(name string, qtype uint16, want ...string) func() error {
	return func() error {
		got, err := h.values(name, qtype)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("%s asked for %s %v and got %q, want %q", h.Name, name, dns.Type(qtype), got, want)
		}
		return err
	}
}

// AwaitValue waits until the answer is one record with this data.
func (h *Host) AwaitValue(name string, qtype uint16, want string) {
	h.t.Helper()
	Eventually(h.t, h.Gives(name, qtype, want))
}

// Answers returns a check that a TXT query for a name gets this rcode.
func (h *Host) Answers(name string, rcode int) func() error {
	return func() error {
		reply, err := h.Query(name, dns.TypeTXT)
		if err == nil && reply.Rcode != rcode {
			return fmt.Errorf("%s asked for %s, wanting %s, and got\n%v", h.Name, name, dns.RcodeToString[rcode], reply)
		}
		return err
	}
}
