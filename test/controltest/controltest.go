// Package controltest runs a control socket over a real engine on the simulated
// cluster, for the tests of the socket and of its clients.
package controltest

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/history"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A Node is node01 of a cluster of four, of which node04 is legacy.
type Node struct {
	control.Backend
	Cluster *simcluster.Cluster
}

// NewNode starts a cluster, which ends with the test.
func NewNode(t testing.TB) *Node {
	t.Helper()
	cluster, err := simcluster.New(4)
	if err != nil {
		t.Fatal(err)
	}
	names, err := inventory.Open(inventory.Config{Hosts: string(cluster.HostsFile())})
	if err != nil {
		t.Fatal(err)
	}
	engine := ibarp.New(cluster.Node(1).Host, ibarp.Config{Name: "node01"})

	resolving := resolver.New(resolver.Config{Engine: engine, Inventory: names})
	log := slog.New(slog.DiscardHandler)
	folder := state.Open("", log)
	t.Cleanup(folder.Close)
	recorder := history.NewRecorder(history.Config{Folder: folder, Log: log})
	recorder.NameWith(resolving.NameOfPort)
	engine.Observe(recorder.Observe)

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { recorder.Run(t.Context()) })
	for _, run := range []func(context.Context) error{cluster.Run, engine.Run} {
		running.Go(func() {
			if err := run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	<-cluster.Started()
	<-engine.Started()
	return &Node{Cluster: cluster, Backend: control.Backend{
		Engine: engine, Resolver: resolving, History: recorder, Simulator: cluster,
		Version: "test", Zone: "ib.internal", Simulated: true,
	}}
}

// LearnAwarePeers puts every peer that runs an engine in the cache of node01's engine.
//
// A lookup of an unknown IP asks the peer's kernel too, if the peer's engine has not answered within a few
// milliseconds. On a busy machine the kernel then answers first, and node01 rightly serves the peer as legacy
// until the engine's answer comes. A test in real time calls this to rule that out.
func LearnAwarePeers(t testing.TB, engine *ibarp.Engine, cluster *simcluster.Cluster) {
	t.Helper()
	for n := 2; n <= cluster.Len(); n++ {
		peer := cluster.Node(n)
		if peer.Engine == nil {
			continue
		}
		// Only an engine answers a question for a GUID.
		byGUID := query.Query{Target: query.Target{GUID: peer.GUID}}
		_, err := engine.Lookup(t.Context(), byGUID, nil)
		if err != nil {
			t.Fatalf("looking up %s: %v", peer.Name, err)
		}
	}
}

// Learn looks hosts up until the cache has both paths to each.
func (n *Node) Learn(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		Eventually(t, "both paths to "+name+" are known", func() bool {
			node, err := n.Resolver.Lookup(t.Context(), query.Query{Target: query.Target{Name: name}, Routes: true}, nil)
			return err == nil && len(node.Routes()) == 2
		})
	}
}

// Offered returns the services that node02 sees on node01's first interface.
func (n *Node) Offered(ctx context.Context) []query.Service {
	target := query.Target{IP: netip.MustParseAddr("10.0.0.1")}
	node, err := n.Cluster.Node(2).Engine.Lookup(ctx, query.Query{Target: target}, nil)
	if err != nil || len(node.Endpoints) == 0 {
		return nil
	}
	return node.Endpoints[0].Services
}

// SocketPath returns a path for a socket, in a new folder that lasts as long as the test.
func SocketPath(t testing.TB) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "ibarp") //nolint:usetesting // t.TempDir can be too long for a socket's address
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return filepath.Join(folder, "control.sock")
}

// Serve serves a backend until the test ends.
func Serve(t testing.TB, b control.Backend) (server *control.Server, socket string) {
	t.Helper()
	socket = SocketPath(t)
	return ServeAt(t, socket, b), socket
}

// ServeAt is Serve for a socket that the test has chosen, such as that of a server which it has closed.
func ServeAt(t testing.TB, socket string, b control.Backend) *control.Server {
	t.Helper()
	server, err := control.Listen(socket, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	server.Use(b)
	return server
}

// Eventually waits for a condition, and ends the test if it does not come to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatal("never held: " + what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
