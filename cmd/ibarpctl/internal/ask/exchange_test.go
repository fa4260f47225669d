package ask

import (
	"net"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// fakeSocket closes its first connections unread. It answers each later one, after change has had the reply.
func fakeSocket(t *testing.T, toRefuse int, change func(reply *dns.Msg)) Server {
	t.Helper()
	path := controltest.SocketPath(t)
	listener, err := net.Listen("unixpacket", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for n := 0; ; n++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if n >= toRefuse {
				answer(t, conn, change)
			}
			conn.Close()
		}
	}()
	return At(path)
}

func answer(t *testing.T, conn net.Conn, change func(reply *dns.Msg)) {
	packet := make([]byte, dns.MinMsgSize)
	n, _ := conn.Read(packet)
	request := new(dns.Msg)
	if n < 2 || request.Unpack(packet[2:n]) != nil {
		t.Errorf("a malformed query: %x", packet[:n])
		return
	}
	reply := new(dns.Msg).SetReply(request)
	header := dns.RR_Header{Name: request.Question[0].Name, Rrtype: dns.TypePTR, Class: dns.ClassINET}
	reply.Answer = []dns.RR{&dns.PTR{Hdr: header, Ptr: "node02.ib.internal."}}
	change(reply)
	packed, _ := reply.Pack()
	_, _ = conn.Write(packed)
}

func TestAQueryThatTheSocketTurnsAwayIsSentAgain(t *testing.T) {
	server := fakeSocket(t, 3, func(*dns.Msg) {})
	if got := server.HostName(t.Context(), "10-0-0-2.ip.ib.internal."); got != "node02" {
		t.Errorf("got %q", got)
	}
}

func TestATruncatedReplyOnTheSocketIsAnError(t *testing.T) {
	server := fakeSocket(t, 0, func(reply *dns.Msg) { reply.Truncated = true })
	_, err := server.Ports(t.Context(), "node02.ib.internal.")
	if err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingSocketMeansNoServer(t *testing.T) {
	err := At(controltest.SocketPath(t)).Serves(t.Context(), "ib.internal")
	if api.CodeOf(err) != api.NoServer {
		t.Errorf("got %v", err)
	}
}
