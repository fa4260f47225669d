//go:build fabric

package fabric

import (
	"errors"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const message = "every byte of this is checked"

func TestPublishedServiceLastsAsLongAsItsApplication(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b
	name := "_store._rdma." + b.Target()

	b.ListenTCP(":7174")
	application := b.Start("ibarpctl", "publish", "store", "--port", "7174", "--interface", "ib1")
	application.AwaitOutput("published")
	a.AwaitTXT(name, rig.Record{"gid": b.Ports[1].GID(), "lid": b.Ports[1].LID(), "port": "7174"})

	reply, err := a.Query(name, dns.TypeSRV)
	rig.Must(t, err)
	if len(reply.Answer) != 1 {
		t.Fatalf("want one SRV record: %v", reply)
	}
	const rpingPort = 7174
	srv := reply.Answer[0].(*dns.SRV)
	if srv.Port != rpingPort {
		t.Fatalf("want port %d: %v", rpingPort, srv)
	}
	a.Rping(b, srv.Target)

	application.Kill()
	rig.Eventually(t, a.Answers(name, dns.RcodeNameError))
}

func TestExamplesMoveBytesFromDNSAnswersAlone(t *testing.T) {
	p := awarePair(t, noRefresh)
	a, b := p.a, p.b

	receiver := b.Start("ud_recv", "inbox", "ib0", message)
	receiver.AwaitOutput("ready")
	a.AwaitTXT("_inbox._rdma."+b.Target(), rig.Record{"gid": b.Ports[0].GID()})
	a.Run("ud_send", "inbox", b.Target(), message)
	requireReceived(t, receiver)

	// The kernel asks the SA for the paths of its own ARP, and keeps them. Those queries must come before the count.
	for _, link := range b.IB {
		a.Ping(link.IP)
	}
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
	before := p.sm.PathQueries(a)
	receiver = b.Start("rc_recv", "7471", message)
	receiver.AwaitOutput("ready")
	a.Run("rc_write", b.Target(), "7471", message)
	requireReceived(t, receiver)
	if n := p.sm.PathQueries(a) - before; n != 0 {
		t.Errorf("rc_write cost %d SA queries", n)
	}
}

func requireReceived(t *testing.T, receiver *rig.Process) {
	t.Helper()
	output := receiver.Succeed()
	if !strings.Contains(output, "received: "+message) {
		t.Errorf("the receiver printed:\n%s", output)
	}
}

func TestKernelPaths(t *testing.T) {
	const connections = 10
	f, sm := rig.Start(t)
	a, b, c := f.RootHost(), f.Host("b"), f.Host("c")
	peer := b.IB[0]
	// cost makes the connections, and returns the number of SA queries that they took.
	cost := func() int {
		t.Helper()
		before := sm.PathQueries(a)
		for range connections {
			a.Rping(b, peer.IP)
		}
		return sm.PathQueries(a) - before
	}

	a.Ping(peer.IP)
	n := cost()
	if n < connections {
		t.Fatalf("the kernel alone made %d SA queries for %d connections", n, connections)
	}

	daemon := a.Serve(noRefresh, "kernel_paths", "interfaces ib0 ib1")
	b.Serve(noRefresh)
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	warm(t, a, b)
	n = cost()
	if n != 0 {
		t.Errorf("%d warm connections cost %d SA queries", connections, n)
	}

	swapLIDs(t, sm, peer.Port, c.Ports[0])
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	a.Ping(peer.IP)
	a.Rping(b, peer.IP)

	daemon.Kill()
	a.Ping(peer.IP)
	a.Rping(b, peer.IP)
}

// A legacy peer cannot announce its new LID, so the daemon has to notice the SM's restart.
func TestKernelPathsAfterALegacyPeersLIDMoves(t *testing.T) {
	f, sm := rig.Start(t)
	a, b, c := f.RootHost(), f.Host("b"), f.Host("c")
	a.Serve(noRefresh, "kernel_paths", "interfaces ib0 ib1")
	warm(t, a, b)

	swapLIDs(t, sm, b.Ports[0], c.Ports[0])
	a.Ping(b.IB[0].IP)
	a.Rping(b, b.IB[0].IP)
}

// warm connects until the daemon has answered one of the kernel's path queries.
func warm(t *testing.T, a, b *rig.Host) {
	t.Helper()
	rig.Eventually(t, func() error {
		a.Rping(b, b.IB[0].IP)
		if a.Metric(`_kernel_paths_total{result="answered"}`) == 0 {
			return errors.New("the daemon has answered no path query")
		}
		return nil
	})
}
