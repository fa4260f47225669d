//go:build nss

package test

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

const fabricRecords = `
node02.ib.internal.  A    10.0.0.2
node03.ib.internal.  A    10.0.0.3
node03.ib.internal.  AAAA fd00::3
node04.ib.internal.  AAAA fd00::4
dead.ib.internal.    TXT  known
node02.storage.example. A 10.0.1.2
10-0-0-2.ip.ib.internal. PTR node02.ib.internal.
fd00-0-0-0-0-0-0-3.ip.ib.internal. PTR node03.ib.internal.
`

const siteRecords = `
www.site.example.       A   192.0.2.80
node02.site.example.    A   192.0.2.2
dead.site.example.      A   192.0.2.9
failing.site.example.   A   192.0.2.10
notib.internal.         A   192.0.2.11
80.2.0.192.in-addr.arpa. PTR www.site.example.
2.0.0.10.in-addr.arpa.  PTR node02-ib.site.example.
`

// A server answers from a list of records, but for failing.ib.internal, which gets SERVFAIL.
type server struct {
	t       *testing.T
	address string
	conn    net.PacketConn
	serving sync.WaitGroup

	mu      sync.Mutex
	records []dns.RR
	asked   []string
	tamper  func(reply *dns.Msg) [][]byte
}

func serve(t *testing.T, address, records string) *server {
	t.Helper()
	s := &server{t: t, address: address}
	s.add(records)
	s.start()
	t.Cleanup(s.stop)
	return s
}

func parse(t *testing.T, text string) (records []dns.RR) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(text)) {
		record, err := dns.NewRR(line)
		must(t, err)
		records = append(records, record)
	}
	return records
}

func (s *server) add(records string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = append(s.records, parse(s.t, records)...)
}

// sendInstead has the server send these packets in place of each reply.
func (s *server) sendInstead(tamper func(reply *dns.Msg) [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tamper = tamper
}

// alter has the server change each reply.
func (s *server) alter(change func(reply *dns.Msg)) {
	s.sendInstead(func(reply *dns.Msg) [][]byte {
		change(reply)
		return [][]byte{s.pack(reply)}
	})
}

func (s *server) pack(m *dns.Msg) []byte {
	packet, err := m.Pack()
	if err != nil {
		s.t.Error(err)
	}
	return packet
}

func (s *server) start() {
	conn, err := net.ListenPacket("udp", s.address)
	must(s.t, err)
	s.conn = conn
	s.serving.Go(func() {
		buffer := make([]byte, dns.MinMsgSize)
		for {
			n, client, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			for _, packet := range s.answer(buffer[:n]) {
				_, _ = conn.WriteTo(packet, client) // the client may have gone
			}
		}
	})
}

func (s *server) stop() {
	s.conn.Close()
	s.serving.Wait()
}

func (s *server) answer(packet []byte) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var query dns.Msg
	if err := query.Unpack(packet); err != nil || len(query.Question) != 1 {
		s.t.Errorf("a malformed query, %x: %v", packet, err)
		return nil
	}
	question := query.Question[0]
	s.asked = append(s.asked, question.Name)

	reply := new(dns.Msg).SetRcode(&query, dns.RcodeNameError)
	reply.Authoritative = true
	for _, record := range s.records {
		if strings.EqualFold(record.Header().Name, question.Name) {
			reply.Rcode = dns.RcodeSuccess
			if record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	}
	if question.Name == "failing.ib.internal." && strings.HasSuffix(s.address, ":1053") {
		reply.Rcode = dns.RcodeServerFailure
	}
	reply.Truncate(dns.MinMsgSize)
	if s.tamper != nil {
		return s.tamper(reply)
	}
	return [][]byte{s.pack(reply)}
}

func (s *server) questions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked
}

func (s *server) expectNoQuestion() {
	s.t.Helper()
	if asked := s.questions(); len(asked) > 0 {
		s.t.Errorf("%s was asked for %q", s.address, asked)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never held that %s", what)
		}
	}
}
