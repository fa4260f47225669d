package control_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// A pipeListener's connections have no buffer, so a client that does not read blocks the server's first write.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return nil }

func (l pipeListener) send(text string) net.Conn {
	client, server := net.Pipe()
	l <- server
	go func() { _, _ = io.WriteString(client, text) }()
	return client
}

func (l pipeListener) call(t *testing.T, request string) (replies []api.Reply) {
	t.Helper()
	for decoder := json.NewDecoder(l.send(request + "\n")); decoder.More(); {
		replies = append(replies, api.Reply{})
		if err := decoder.Decode(&replies[len(replies)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return replies
}

func servePipes(t *testing.T) (*controltest.Node, pipeListener) {
	node, listener := controltest.NewNode(t), make(pipeListener)
	server := control.ServeListener(listener, nil)
	t.Cleanup(func() { _ = server.Close() })
	server.Use(node.Backend)
	return node, listener
}

func TestSlowClientsHoldUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, listener := servePipes(t)
		node.Learn(t, "node02")
		mute := listener.send(`{"v":1,`)
		deaf := listener.send(`{"v":1,"op":"cache"}` + "\n")
		watcher := listener.send(`{"v":1,"op":"watch"}` + "\n")
		synctest.Wait()

		start := time.Now()
		if replies := listener.call(t, `{"v":1,"op":"status"}`); len(replies) != 2 || time.Since(start) != 0 {
			t.Errorf("after %v, another client got %+v", time.Since(start), replies)
		}
		for range 600 {
			node.Engine.Flush(query.Target{})
			node.Learn(t, "node04")
		}

		time.Sleep(control.RequestTimeout + control.WriteTimeout)
		synctest.Wait()
		for _, conn := range []net.Conn{mute, deaf} {
			if text, err := io.ReadAll(conn); len(text) > 0 || err != nil {
				t.Errorf("a stalled client was not dropped: %q, %v", text, err)
			}
		}

		// The watcher is still there, and learns of its loss with the next event.
		go func() {
			time.Sleep(time.Second)
			node.Engine.Flush(query.Target{})
			time.Sleep(time.Second)
			watcher.Close()
		}()
		if text, _ := io.ReadAll(watcher); !strings.Contains(string(text), `"missed":`) {
			t.Errorf("the watcher was not told that it missed events, in %d bytes", len(text))
		}
	})
}

func TestVerifyGivesUpOnASilentSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, listener := servePipes(t)
		node.Learn(t, "node02", "node03", "node04")
		node.Cluster.Rail(1).SilenceSA(true)
		unchecked := map[string]int{}
		for _, reply := range listener.call(t, `{"v":1,"op":"verify"}`) {
			if v := reply.Verdict; v != nil && v.Unchecked != "" {
				unchecked[v.Via]++
			}
		}
		if len(unchecked) != 1 || unchecked["ib1"] != 3 {
			t.Errorf("unchecked: %v", unchecked)
		}
	})
}

func TestProbeFindsTheFaultyRail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, listener := servePipes(t)
		time.Sleep(10 * time.Second) // past the announcements
		node.Cluster.Rail(0).SilenceSA(true)
		node.Cluster.Node(1).Interfaces[1].Port().BlockExtendedGroup(true)
		replies := listener.call(t, `{"v":1,"op":"probe"}`)
		if len(replies) != 3 {
			t.Fatalf("got %+v", replies)
		}
		if p := replies[0].Probe; p.SAError == "" || !p.Delivered {
			t.Errorf("with a silent SA: %+v", p)
		}
		if p := replies[1].Probe; p.SAError != "" || !p.Answered || p.Delivered {
			t.Errorf("with a blocked group: %+v", p)
		}
	})
}

// Whatever comes, the first reply is a well-formed line, and the server lives on.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`{"v":1,"op":"status"}`, `{"v":1,"op":"cache","target":"10.0.0.2"}`, `{"v":1,"op":"flush","target":"node04"}`,
		`{"v":1,"op":"verify","target":"fe80::2"}`, `{"v":1,"op":"watch"}`, `{"v":1,"op":"probe"}`, `{"v":2}`, "",
		`{"v":1,"op":"publish","interface":"ib0","service":{"name":"kv","port":0,"qpn":"0x123","qkey":"0x1"}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, request string) {
		synctest.Test(t, func(t *testing.T) {
			node, listener := servePipes(t)
			conn := listener.send(request + "\n")
			line, err := bufio.NewReader(conn).ReadBytes('\n')
			var reply api.Reply
			if err != nil || json.Unmarshal(line, &reply) != nil || reply == (api.Reply{}) {
				t.Fatalf("got %q, %v", line, err)
			}
			conn.Close()
			synctest.Wait()
			if node.Engine.Stats().Services != 0 {
				t.Error("a service outlived its connection")
			}
		})
	})
}
