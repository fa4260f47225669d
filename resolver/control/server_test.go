package control_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, socket, send string) net.Conn {
	t.Helper()
	conn, err := net.Dial("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := io.WriteString(conn, send); err != nil {
		t.Fatal(err)
	}
	return conn
}

// hold makes a request that lasts.
func hold(t *testing.T, socket string, req api.Request) (*api.Conn, error) {
	t.Helper()
	conn, err := api.Open(t.Context(), socket, req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	reply, err := conn.Next(t.Context())
	if err == nil && !reply.Holding {
		t.Fatalf("got %+v", reply)
	}
	return conn, err
}

func mustHold(t *testing.T, socket string, req api.Request) *api.Conn {
	t.Helper()
	conn, err := hold(t, socket, req)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func publishing(name string) api.Request {
	return api.Request{Op: api.OpPublish, Service: api.Service{Name: name, Port: 7471}}
}

func status(t *testing.T, socket string) error {
	return api.Call(t.Context(), socket, api.Request{Op: api.OpStatus}, func(api.Reply) error { return nil })
}

// These bytes are what programs in other languages rely on.
func TestWire(t *testing.T) {
	_, socket := controltest.Serve(t, controltest.NewNode(t).Backend)
	const refused = `{"error":{"code":"bad_request","message":`
	for request, want := range map[string]string{
		`{"v":1,"op":"publish","interface":"ib0","service":{"name":"a","qpn":"0x123","qkey":"0x11"}}`: `{"holding":true}` + "\n",
		`{"v":1,"op":"publish","service":{"name":"b","port":7471},"later":[1]}`:                       `{"holding":true}` + "\n",
		`{"v":1,"op":"flush","target":"node99"}`:                                                      `{"flushed":0}` + "\n",
		`{"v":1,"op":"cache","target":"node99"}`:                                                      `{"error":{"code":"not_found","message":"node99 is not in the cache"}}` + "\n",

		`{"v":1,"op":"flush","target":"a b"}`:                      refused + `"\"a b\" is not a host name`,
		`{"v":1,"op":"publish","service":{"name":"c.d","port":1}}`: refused + `"service \"c.d\": a name has`,
		`{"v":1,"op":"publish","service":{"name":"e"}}`:            refused + `"service \"e\": give either`,
		`{"v":1,"op":"dance"}`:                                     refused + `"this server knows no operation`,
		`{"v":2,"op":{}}`:                                          refused + `"the request has version 2, and this server speaks version 1"`,
		`{"op":"status"}`:                                          refused + `"the request has version 0`,
		`GET / HTTP/1.0`:                                           refused + `"the request cannot be read`,
		strings.Repeat(" ", api.MaxRequestLen):                     refused + `"the request is longer than 4096 bytes"`,
	} {
		got, _ := bufio.NewReader(dial(t, socket, request+"\n")).ReadString('\n')
		if !strings.HasPrefix(got, want) {
			t.Errorf("%.100s\n got %s\nwant %s", request, got, want)
		}
	}
}

func TestServiceLastsAsLongAsItsConnection(t *testing.T) {
	node := controltest.NewNode(t)
	_, socket := controltest.Serve(t, node.Backend)
	conn := mustHold(t, socket, publishing("kv"))
	controltest.Eventually(t, "the peer sees the service", func() bool {
		return slices.Equal(node.Offered(t.Context()), []query.Service{{Name: "kv", Port: 7471}})
	})
	conn.Close()
	controltest.Eventually(t, "the peer loses the service", func() bool { return len(node.Offered(t.Context())) == 0 })
}

func TestClientsFollowAReload(t *testing.T) {
	first, second := controltest.NewNode(t), controltest.NewNode(t)
	server, socket := controltest.Serve(t, first.Backend)
	mustHold(t, socket, publishing("kv"))
	watcher := mustHold(t, socket, api.Request{Op: api.OpWatch})

	server.Use(first.Backend)
	if first.Engine.Stats().Services != 1 {
		t.Error("a reload that kept the engine dropped the service")
	}
	server.Use(control.Backend{})
	controltest.Eventually(t, "the old engine loses the service", func() bool { return first.Engine.Stats().Services == 0 })
	server.Use(second.Backend)
	controltest.Eventually(t, "the new engine gets the service", func() bool { return second.Engine.Stats().Services == 1 })

	// Only the second cluster's node04 speaks, and it goes on until the watcher has moved.
	heard := make(chan error, 1)
	go func() {
		for {
			if reply, err := watcher.Next(t.Context()); err != nil || reply.Event.Name == "node04" {
				heard <- err
				return
			}
		}
	}()
	controltest.Eventually(t, "the watcher hears the new engine", func() bool {
		second.Engine.Flush(query.Target{})
		second.Learn(t, "node04")
		return len(heard) > 0
	})
	if err := <-heard; err != nil {
		t.Error(err)
	}
}

func TestCloseEndsClientsAndServices(t *testing.T) {
	node := controltest.NewNode(t)
	server, socket := controltest.Serve(t, node.Backend)
	publisher := mustHold(t, socket, publishing("kv"))
	dial(t, socket, `{"v":`)
	if err := server.Close(); err != nil || node.Engine.Stats().Services != 0 {
		t.Errorf("%v; %d services are left", err, node.Engine.Stats().Services)
	}
	if _, err := publisher.Next(t.Context()); api.CodeOf(err) != api.NoServer {
		t.Errorf("the publisher got %v", err)
	}
}

func TestWithNoEngine(t *testing.T) {
	_, socket := controltest.Serve(t, control.Backend{})
	if err := status(t, socket); err != nil {
		t.Error(err)
	}
	for _, op := range []api.Op{api.OpCache, api.OpFlush, api.OpVerify, api.OpProbe, api.OpWatch, api.OpPublish} {
		if _, err := hold(t, socket, api.Request{Op: op}); err == nil || !strings.Contains(err.Error(), "interfaces none") {
			t.Errorf("%s: %v", op, err)
		}
	}
}

func TestHoldersLeaveRoomForAnOperator(t *testing.T) {
	_, socket := controltest.Serve(t, controltest.NewNode(t).Backend)
	for i := range query.MaxServices {
		mustHold(t, socket, publishing(fmt.Sprint("s", i)))
	}
	for range control.MaxWatchers {
		mustHold(t, socket, api.Request{Op: api.OpWatch})
	}
	for _, req := range []api.Request{publishing("more"), {Op: api.OpWatch}} {
		if _, err := hold(t, socket, req); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("one more %s: %v", req.Op, err)
		}
	}
	if err := status(t, socket); err != nil {
		t.Error(err)
	}
}

func TestClientLimit(t *testing.T) {
	_, socket := controltest.Serve(t, control.Backend{})
	var last net.Conn
	for range control.MaxClients {
		controltest.Eventually(t, "the backlog takes a client", func() (ok bool) {
			conn, err := net.Dial("unix", socket)
			if err == nil {
				last = conn
				t.Cleanup(func() { conn.Close() })
			}
			return err == nil
		})
	}
	if err := status(t, socket); api.CodeOf(err) != api.TryAgain {
		t.Errorf("one more client: %v", err)
	}
	last.Close()
	controltest.Eventually(t, "a place is free again", func() bool { return status(t, socket) == nil })
}
