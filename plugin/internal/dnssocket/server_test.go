package dnssocket

import (
	"context"
	"encoding/binary"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

const (
	socketPath = "run/dns.sock"
	// patience bounds a wait that should take no time.
	patience = time.Minute
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs a server in a new working folder, until the test ends.
func serve(t *testing.T, handler Handler) (*Server, *logtest.Buffer) {
	t.Helper()
	t.Chdir(t.TempDir())
	log := new(logtest.Buffer)
	s, err := Listen(socketPath, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	must(t, s.Serve(handler))
	return s, log
}

func succeed(_ context.Context, w dns.ResponseWriter, r *dns.Msg) {
	_ = w.WriteMsg(new(dns.Msg).SetReply(r))
}

func query(qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion("node02.ib.internal.", qtype) }

// packetOf joins messages as a client does.
func packetOf(t *testing.T, messages ...*dns.Msg) []byte {
	t.Helper()
	var packet []byte
	for _, m := range messages {
		packed, err := m.Pack()
		must(t, err)
		packet = binary.BigEndian.AppendUint16(packet, uint16(len(packed)))
		packet = append(packet, packed...)
	}
	return packet
}

func connect(t *testing.T) net.Conn {
	t.Helper()
	conn, err := net.Dial("unixpacket", socketPath)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// readReplies reads until the server closes the connection.
func readReplies(t *testing.T, conn net.Conn) []*dns.Msg {
	t.Helper()
	var replies []*dns.Msg
	for {
		packet := make([]byte, dns.MinMsgSize)
		n, err := conn.Read(packet)
		if os.IsTimeout(err) {
			t.Fatal("the server has left the connection open")
		}
		if err != nil {
			return replies
		}
		reply := new(dns.Msg)
		must(t, reply.Unpack(packet[:n]))
		replies = append(replies, reply)
	}
}

func exchange(t *testing.T, conn net.Conn, packet []byte) []*dns.Msg {
	t.Helper()
	defer conn.Close()
	_, _ = conn.Write(packet) // If the server has closed the connection, there are no replies.
	return readReplies(t, conn)
}

func isAnswered(t *testing.T, conn net.Conn) bool {
	t.Helper()
	return len(exchange(t, conn, packetOf(t, query(dns.TypeA)))) == 1
}

func TestTwoQueriesAreAnsweredSideBySide(t *testing.T) {
	var bothStarted sync.WaitGroup
	bothStarted.Add(2)
	serve(t, func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) {
		bothStarted.Done()
		bothStarted.Wait()
		succeed(ctx, w, r)
	})
	replies := exchange(t, connect(t), packetOf(t, query(dns.TypeA), query(dns.TypeAAAA)))
	if len(replies) != 2 || replies[0].Question[0].Qtype == replies[1].Question[0].Qtype {
		t.Errorf("got %v", replies)
	}
}

func TestHandlerLearnsTheCaller(t *testing.T) {
	serve(t, func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) {
		uid, ok := Caller(ctx)
		if !ok || int(uid) != os.Geteuid() {
			t.Errorf("the caller is %d, %v; want %d", uid, ok, os.Geteuid())
		}
		if w.TsigStatus() == nil {
			t.Error("the query passes as signed")
		}
		succeed(ctx, w, r)
	})
	if !isAnswered(t, connect(t)) {
		t.Error("no reply")
	}
	if _, ok := Caller(t.Context()); ok {
		t.Error("a query from elsewhere has a caller")
	}
}

func TestBadPacketsGetFormatError(t *testing.T) {
	serve(t, succeed)
	good := packetOf(t, query(dns.TypeA))
	for name, packet := range map[string][]byte{
		"one byte":      {0},
		"cut short":     good[:len(good)-1],
		"no length":     good[lengthSize:],
		"not DNS":       {0, 3, 'a', 'b', 'c'},
		"too long":      make([]byte, 10*maxPacketSize),
		"three queries": packetOf(t, query(dns.TypeA), query(dns.TypeA), query(dns.TypeA)),
		"no question":   packetOf(t, new(dns.Msg)),
		"a response":    packetOf(t, new(dns.Msg).SetReply(query(dns.TypeA))),
		"an update":     packetOf(t, new(dns.Msg).SetUpdate("ib.internal.")),
	} {
		replies := exchange(t, connect(t), packet)
		if len(replies) != 1 || replies[0].Rcode != dns.RcodeFormatError {
			t.Errorf("%s: got %v", name, replies)
		}
	}
}

// A reply would be SERVFAIL, which the client takes as final.
func TestCloseEndsALookupWithoutAReply(t *testing.T) {
	started := make(chan struct{})
	ended := make(chan struct{})
	s, _ := serve(t, func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) {
		defer close(ended)
		close(started)
		<-ctx.Done()
		succeed(ctx, w, r)
	})
	conn := connect(t)
	_, err := conn.Write(packetOf(t, query(dns.TypeA)))
	must(t, err)
	<-started

	must(t, s.Close())
	<-ended
	if replies := readReplies(t, conn); len(replies) > 0 {
		t.Errorf("got %v", replies)
	}
}

func TestServeMakesALostSocketAgain(t *testing.T) {
	s, _ := serve(t, succeed)
	must(t, os.RemoveAll("run"))
	must(t, s.Serve(succeed))
	if !isAnswered(t, connect(t)) {
		t.Error("no reply")
	}
}
