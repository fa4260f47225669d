//go:build nss

package test

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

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
10-0-1-2.ip.storage.example. PTR node02.storage.example.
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

// A server is a fake DNS server, which answers from a list of records.
type server struct {
	t *testing.T
	// address is dnsSocket, or an IP with a UDP port.
	address string
	// failingName always gets SERVFAIL.
	failingName string
	listener    io.Closer
	serving     sync.WaitGroup
	// The socket closes its first toRefuse connections unread, as the real one does to a user over the limit.
	connections, toRefuse atomic.Int32

	mu      sync.Mutex
	records []dns.RR
	asked   []string
	tamper  func(reply *dns.Msg) [][]byte
}

// serve runs a server until the test ends.
func serve(t *testing.T, address, records string) *server {
	t.Helper()
	s := &server{t: t, address: address, records: parse(t, records)}
	s.start()
	t.Cleanup(s.stop)
	return s
}

// serveIbarp runs a server that has the fabric's records, and fails for failing.ib.internal.
func serveIbarp(t *testing.T, address string) *server {
	t.Helper()
	s := &server{t: t, address: address, records: parse(t, fabricRecords), failingName: "failing.ib.internal."}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func parse(t *testing.T, text string) []dns.RR {
	t.Helper()
	var records []dns.RR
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

// sendInstead makes the server send the packets that tamper returns, in place of each reply.
func (s *server) sendInstead(tamper func(reply *dns.Msg) [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tamper = tamper
}

// alter makes the server change each reply before it sends it.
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
	s.t.Helper()
	if s.address == dnsSocket {
		listener, err := net.Listen("unixpacket", s.address)
		must(s.t, err)
		s.listener = listener
		s.serving.Go(func() { s.serveSocket(listener) })
		return
	}
	conn, err := net.ListenPacket("udp", s.address)
	must(s.t, err)
	s.listener = conn
	s.serving.Go(func() { s.servePort(conn) })
}

func (s *server) stop() {
	s.listener.Close()
	s.serving.Wait()
}

// crash stops a server on the socket, and leaves the socket's file behind.
func (s *server) crash() {
	s.listener.(*net.UnixListener).SetUnlinkOnClose(false)
	s.stop()
}

func (s *server) servePort(conn net.PacketConn) {
	buffer := make([]byte, dns.MinMsgSize)
	for {
		n, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		for _, packet := range s.answer(buffer[:n]) {
			_, _ = conn.WriteTo(packet, client) // The client may have left.
		}
	}
}

func (s *server) serveSocket(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		if s.connections.Add(1) <= s.toRefuse.Load() {
			conn.Close()
			continue
		}
		s.serving.Go(func() { s.serveConn(conn) })
	}
}

// serveConn reads one packet of queries, each behind its length, and then waits for the client to leave.
func (s *server) serveConn(conn net.Conn) {
	defer conn.Close()
	buffer := make([]byte, dns.DefaultMsgSize)
	n, err := conn.Read(buffer)
	if err != nil {
		return
	}
	queries := buffer[:n]
	for len(queries) > 0 {
		end := 2 + binary.BigEndian.Uint16(queries)
		for _, packet := range s.answer(queries[2:end]) {
			_, _ = conn.Write(packet) // The client may have left.
		}
		queries = queries[end:]
	}
	if n, _ := conn.Read(buffer); n > 0 {
		s.t.Error("the module sent a second packet, which the real server would not read")
	}
}

// answer returns the packets to send in reply to a query.
func (s *server) answer(packet []byte) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var query dns.Msg
	err := query.Unpack(packet)
	if err != nil || len(query.Question) != 1 {
		s.t.Errorf("a malformed query, %x: %v", packet, err)
		return nil
	}
	s.asked = append(s.asked, query.Question[0].Name)
	reply := s.replyTo(&query)
	if s.tamper != nil {
		return s.tamper(reply)
	}
	return [][]byte{s.pack(reply)}
}

func (s *server) replyTo(query *dns.Msg) *dns.Msg {
	question := query.Question[0]
	if question.Name == s.failingName {
		return new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	}
	reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	reply.Authoritative = true
	for _, record := range s.records {
		if !strings.EqualFold(record.Header().Name, question.Name) {
			continue
		}
		reply.Rcode = dns.RcodeSuccess
		if record.Header().Rrtype == question.Qtype {
			reply.Answer = append(reply.Answer, record)
		}
	}
	reply.Truncate(dns.MinMsgSize)
	return reply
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
