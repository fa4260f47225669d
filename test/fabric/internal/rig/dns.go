package rig

import (
	"cmp"
	"fmt"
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

// A Client asks a host's daemon for records and metrics, from inside the host's namespace.
type Client struct {
	Namespace
	// DNS is the address on which the daemon listens. At first it is the one that the host's libc asks.
	DNS string

	metricsAddress string
}

// Query asks the host's daemon once.
func (c *Client) Query(name string, qtype uint16) (*dns.Msg, error) {
	conn, err := c.dial("udp", c.DNS)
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
func (c *Client) values(name string, qtype uint16) ([]string, error) {
	reply, err := c.Query(name, qtype)
	if err != nil {
		return nil, err
	}
	if reply.Rcode != dns.RcodeSuccess {
		extendedErrors := reply.IsEdns0().Option
		return nil, fmt.Errorf("%s asked for %s and got %s %v", c.Name, name, dns.RcodeToString[reply.Rcode], extendedErrors)
	}
	var values []string
	for _, rr := range reply.Answer {
		data := strings.TrimPrefix(rr.String(), rr.Header().String())
		values = append(values, strings.Trim(data, `"`))
	}
	return values, nil
}

// TXT returns a name's records, in the order of their pref.
func (c *Client) TXT(name string) ([]Record, error) {
	texts, err := c.values(name, dns.TypeTXT)
	var records []Record
	for _, text := range texts {
		records = append(records, parseRecord(text))
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a["pref"], b["pref"]) })
	return records, err
}

// Serves returns a check that a name has these TXT records, in any order, and no others.
func (c *Client) Serves(name string, want ...Record) func() error {
	return func() error {
		_, err := c.matchTXT(name, want)
		return err
	}
}

// AwaitTXT waits until a name has these TXT records and no others, and
// returns the records in the order of their pref.
func (c *Client) AwaitTXT(name string, want ...Record) (got []Record) {
	c.t.Helper()
	Eventually(c.t, func() (err error) {
		got, err = c.matchTXT(name, want)
		return err
	})
	return got
}

func (c *Client) matchTXT(name string, want []Record) ([]Record, error) {
	got, err := c.TXT(name)
	if err != nil {
		return nil, err
	}
	if err := match(got, want); err != nil {
		return nil, fmt.Errorf("%s asked for %s and %w", c.Name, name, err)
	}
	return got, nil
}

// Gives returns a check that an answer's records have this data, in this order.
func (c *Client) Gives(name string, qtype uint16, want ...string) func() error {
	return func() error {
		got, err := c.values(name, qtype)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("%s asked for %s %v and got %q, want %q", c.Name, name, dns.Type(qtype), got, want)
		}
		return err
	}
}

// AwaitValue waits until the answer is one record with this data.
func (c *Client) AwaitValue(name string, qtype uint16, want string) {
	c.t.Helper()
	Eventually(c.t, c.Gives(name, qtype, want))
}

// Answers returns a check that a TXT query for a name gets this rcode.
func (c *Client) Answers(name string, rcode int) func() error {
	return func() error {
		reply, err := c.Query(name, dns.TypeTXT)
		if err == nil && reply.Rcode != rcode {
			return fmt.Errorf("%s asked for %s, wanting %s, and got\n%v", c.Name, name, dns.RcodeToString[rcode], reply)
		}
		return err
	}
}
