//go:build fabric

package fabric

import (
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const kvPool = "kv.svc." + rig.Zone

// listenerLooks is the time in which the daemon looks for listeners several times.
const listenerLooks = 3 * time.Second

// kvMembers returns the pool's records for some interfaces.
func kvMembers(interfaces ...*rig.Interface) []rig.Record {
	var records []rig.Record
	for _, i := range interfaces {
		records = append(records, rig.Record{"gid": i.Port.GID(), "port": "7471"})
	}
	return records
}

// requirePoolFollows starts a server, which must keep its host in the pool with these interfaces until it is stopped.
func requirePoolFollows(t *testing.T, asker *rig.Host, start func() (stop func()), interfaces ...*rig.Interface) {
	t.Helper()
	isEmpty := asker.Answers(kvPool, dns.RcodeNameError)
	hasMembers := asker.Serves(kvPool, kvMembers(interfaces...)...)
	rig.Must(t, isEmpty())

	stop := start()
	started := time.Now()
	rig.Eventually(t, hasMembers)
	joinedAfter := time.Since(started)
	rig.Throughout(t, listenerLooks, hasMembers)

	stop()
	stopped := time.Now()
	rig.Eventually(t, isEmpty)
	t.Logf("joined after %v, and left after %v", joinedAfter, time.Since(stopped))
}

func rpingServer(h *rig.Host, ip string) func() func() {
	return func() func() { return h.Listen("rping", "-s", "-P", "-a", ip, "-p", "7471").Kill }
}

func TestTheCorefilesPortIsOfferedOnlyWhileSomethingListens(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Serve()
	corefile := strings.Replace(readPackageFile(t, "Corefile"), "# kernel_paths", "publish kv 7471", 1)
	startUnit(t, b, corefile, "")
	rig.Throughout(t, listenerLooks, a.Answers(kvPool, dns.RcodeNameError))

	requirePoolFollows(t, a, rpingServer(b, "0.0.0.0"), b.IB[0], b.IB[1])
	requirePoolFollows(t, a, rpingServer(b, b.IB[1].IP), b.IB[1])
	requirePoolFollows(t, a, func() func() {
		listener := b.ListenTCP(b.IB[0].IP + ":7471")
		return func() { rig.Must(t, listener.Close()) }
	}, b.IB[0])

	container := b.Container("box", "10.0.0.50/24")
	requirePoolFollows(t, a, rpingServer(container, "0.0.0.0"), b.IB[0], b.IB[1])
}

func TestAPortFromTheSocketIsOfferedOnlyWhileSomethingListens(t *testing.T) {
	p := awarePair(t)
	a, b := p.a, p.b
	b.Start("ibarpctl", "publish", "kv", "--port", "7471").AwaitOutput("published")
	p.daemonB.AwaitOutput("not offered until something listens")
	b.AwaitMetric("withheld_services")
	if status := b.Run("ibarpctl", "status"); !strings.Contains(status, "1 not offered") {
		t.Errorf("the status does not show the withheld service:\n%s", status)
	}
	requirePoolFollows(t, a, rpingServer(b, b.IB[0].IP), b.IB[0])

	// The command outlasts the server, and the next server checks the port too.
	p.daemonB.Kill()
	b.Serve().AwaitOutput("not offered until something listens")
	rig.Eventually(t, a.Answers(kvPool, dns.RcodeNameError))
	requirePoolFollows(t, a, rpingServer(b, "0.0.0.0"), b.IB[0], b.IB[1])
}
