package dnssocket

import (
	"context"
	"encoding/binary"
	"net"
	"sync"

	"github.com/miekg/dns"
)

const (
	// maxQueries is the number of queries that one connection carries: enough for A and AAAA.
	maxQueries = 2
	lengthSize = 2
	// maxPacketSize has room for two queries with the longest names, and with EDNS.
	maxPacketSize = 1024
)

// serveConn answers a connection's queries side by side, and returns when all are answered.
// It sets no deadline: a client that sends nothing only uses up its own user's connections.
func serveConn(ctx context.Context, conn *net.UnixConn, handler Handler) {
	packet := make([]byte, maxPacketSize)
	n, err := conn.Read(packet)
	if err != nil {
		return
	}
	w := responseWriter{conn}
	queries := splitQueries(packet[:n])
	if len(queries) == 0 || len(queries) > maxQueries {
		refuse(w, new(dns.Msg))
		return
	}

	var others sync.WaitGroup
	for _, query := range queries[1:] {
		others.Go(func() { answer(ctx, w, query, handler) })
	}
	answer(ctx, w, queries[0], handler)
	others.Wait()
}

// splitQueries returns the messages in a packet, or nil if a length is wrong.
func splitQueries(packet []byte) [][]byte {
	var queries [][]byte
	for len(packet) > 0 {
		if len(packet) < lengthSize {
			return nil
		}
		end := lengthSize + int(binary.BigEndian.Uint16(packet))
		if end > len(packet) {
			return nil
		}
		queries = append(queries, packet[lengthSize:end])
		packet = packet[end:]
	}
	return queries
}

// answer passes on only a plain query with one question, which is all that a handler expects.
func answer(ctx context.Context, w responseWriter, query []byte, handler Handler) {
	request := new(dns.Msg)
	err := request.Unpack(query)
	isQuery := !request.Response && request.Opcode == dns.OpcodeQuery
	if err != nil || !isQuery || len(request.Question) != 1 {
		refuse(w, request)
		return
	}
	handler(ctx, w, request)
}

// refuse answers FORMERR.
func refuse(w responseWriter, request *dns.Msg) {
	_ = w.WriteMsg(new(dns.Msg).SetRcodeFormatError(request)) // The client may have left.
}

// A responseWriter shows the client to CoreDNS's plugins as one that asks over UDP from
// 127.0.0.1. Plugins such as acl and log need an IP, and replies are cut to size as for UDP.
type responseWriter struct{ conn *net.UnixConn }

var loopback = &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}

func (w responseWriter) LocalAddr() net.Addr  { return loopback }
func (w responseWriter) RemoteAddr() net.Addr { return loopback }

func (w responseWriter) WriteMsg(m *dns.Msg) error {
	packet, err := m.Pack()
	if err != nil {
		return err
	}
	_, err = w.Write(packet)
	return err
}

func (w responseWriter) Write(packet []byte) (int, error) { return w.conn.Write(packet) }

func (w responseWriter) Close() error { return w.conn.Close() }

// TsigStatus always fails. The socket checks no signature, so no query may pass as signed.
func (w responseWriter) TsigStatus() error { return dns.ErrSecret }

func (w responseWriter) TsigTimersOnly(bool) {}

func (w responseWriter) Hijack() {}
