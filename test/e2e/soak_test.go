package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/resolver/client"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

var soakTime = flag.Duration("soak", 0, "how long the soak test runs")

const (
	soakSpells  = 10
	soakClients = 16
)

// TestSoak runs spells of queries, reloads and faults. After each, every answer
// must come right again, and the process must be no larger than it was early on.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak")
	}
	before := goleak.IgnoreCurrent()
	k := &soak{socket: socketPath(t), random: rand.New(rand.NewPCG(1, 1))}
	k.corefile = simulation("refresh 2s", "control "+k.socket, "inventory "+writeFile(t, "192.168.0.1 gateway"))
	k.bad = badCorefiles(t)
	k.server = start(t, k.corefile)
	k.cluster = cluster()

	var sizes []size
	for spell := range soakSpells {
		k.runSpell(*soakTime / soakSpells)
		check(t, k.reload(k.corefile))
		k.awaitTruth()
		sizes = append(sizes, measure(t))
		t.Logf("spell %d: %d queries (%d hung up on), %d reloads, %d faults; %+v",
			spell+1, k.queries.Load(), k.hangUps.Load(), k.reloads, k.faults, sizes[spell])
	}

	// Bounded tables are still filling during the first spells.
	early, last := sizes[2], sizes[soakSpells-1]
	if last.HeapKiB > early.HeapKiB*5/4 || last.Goroutines > early.Goroutines || last.Descriptors > early.Descriptors {
		t.Errorf("grew from %+v to %+v", early, last)
	}
	k.stop()
	goleak.VerifyNone(t, before)
}

type soak struct {
	*server
	cluster          *simcluster.Cluster
	random           *rand.Rand
	socket, corefile string
	bad              []string

	queries, hangUps atomic.Int64
	reloads, faults  int
	// handovers grows at the start and the end of each good reload, so is odd during one.
	handovers atomic.Int64
}

func (k *soak) runSpell(length time.Duration) {
	ctx, cancel := context.WithTimeout(k.t.Context(), length)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for range soakClients {
		clients.Go(func() {
			for ctx.Err() == nil {
				k.query()
				time.Sleep(time.Millisecond)
			}
		})
	}
	for ctx.Err() == nil {
		repair := k.breakSomething()
		k.reloadOnce()
		time.Sleep(time.Duration(k.random.IntN(500)) * time.Millisecond)
		repair()
		logged.Take()
	}
}

// query accepts any rcode that a fault can explain, but never another host's address.
func (k *soak) query() {
	n := 1 + rand.N(k.cluster.Len())
	name := []string{fmt.Sprintf("node%02d", n), fmt.Sprintf("10-0-%d-%d.ip", rand.N(2), n)}[rand.N(2)]
	if rand.N(200) == 0 {
		name, n = fmt.Sprintf("absent%d", rand.Int()), 0
	}
	kind := []string{"A ", "TXT ", "TYPE65280 ", "PTR ", "TXT _path.", "SRV _job._rdma."}[rand.N(6)]
	asker := dns.Client{Net: []string{"udp", "udp", "udp", "tcp"}[rand.N(4)], Timeout: 5 * time.Second}
	m, err := k.exchange(&asker, question(kind+name))
	if err != nil {
		k.t.Errorf("%s%s over %s: %v", kind, name, asker.Net, err)
		return
	}
	for _, data := range outcome(m) {
		wrongIP := kind == "A " && !strings.HasSuffix(data, fmt.Sprintf(".%d", n))
		wrongPort := strings.HasPrefix(data, "v=") && !strings.Contains(data, fmt.Sprintf("gid=fe80::2:c903:0:%x", n))
		if len(m.Answer) > 0 && (n == 0 || wrongIP || wrongPort) {
			k.t.Errorf("%s%s gave %s", kind, name, data)
		}
	}
}

// exchange asks again in one case only. A reload hands the listening sockets on, so
// no datagram is lost, but CoreDNS's old server closes the TCP connections that
// it has accepted and not yet read. No plugin ever sees those queries.
func (k *soak) exchange(asker *dns.Client, query *dns.Msg) (*dns.Msg, error) {
	k.queries.Add(1)
	for {
		before := k.handovers.Load()
		m, _, err := asker.Exchange(query, k.address())
		hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
		if duringReload := before%2 == 1 || k.handovers.Load() != before; !hungUp || !duringReload {
			return m, err
		}
		k.hangUps.Add(1)
	}
}

func (k *soak) breakSomething() (repair func()) {
	k.faults++
	rail := k.random.IntN(2)
	port := k.cluster.Node(1 + k.random.IntN(k.cluster.Len())).Interfaces[rail].Port()
	switch k.random.IntN(6) {
	case 0:
		port.Unplug()
		return port.Plug
	case 1:
		port.SetBlackHole(true)
		return func() { port.SetBlackHole(false) }
	case 2:
		port.SetLID(hw.LID(1000 + k.faults%40000))
		return k.cluster.Rail(rail).RestartSM
	case 3:
		k.cluster.Rail(rail).SilenceSA(true)
		return func() { k.cluster.Rail(rail).SilenceSA(false) }
	case 4:
		k.cluster.Fabric().SetConditions(sim.Conditions{Loss: 0.2, Duplication: 0.1, Jitter: 20 * time.Millisecond})
		return func() { k.cluster.Fabric().SetConditions(sim.Conditions{}) }
	}
	app := client.Client{Socket: k.socket}
	publication, err := app.Publish(k.t.Context(), client.Offer{Name: "job", Port: 7471})
	check(k.t, err)
	return func() { check(k.t, publication.Close()) }
}

func (k *soak) reloadOnce() {
	k.reloads++
	if k.reloads%2 == 0 {
		k.handovers.Add(1)
		defer k.handovers.Add(1)
		check(k.t, k.reload(k.corefile))
	} else if corefile := k.bad[k.random.IntN(len(k.bad))]; k.reload(corefile) == nil {
		k.t.Fatalf("loaded:\n%s", corefile)
	}
}

func (k *soak) awaitTruth() {
	for n := 1; n <= k.cluster.Len(); n++ {
		node := k.cluster.Node(n)
		eventually(k.t, node.Name+" is served as it is", func() bool {
			served := k.addresses(node.Name)
			return len(served) == len(node.Interfaces) && !slices.ContainsFunc(node.Interfaces, func(i *sim.Interface) bool {
				truth := i.State()
				return !slices.ContainsFunc(served, func(a record.Address) bool {
					return a.GID == truth.Addr.GID && a.LID == truth.Port.LID
				})
			})
		})
	}
}

type size struct{ HeapKiB, Goroutines, Descriptors int }

// measure takes the least of several looks, as background checks come and go.
func measure(t *testing.T) size {
	least := size{math.MaxInt, math.MaxInt, math.MaxInt}
	for range 10 {
		time.Sleep(200 * time.Millisecond)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		least = size{
			min(least.HeapKiB, int(stats.HeapAlloc>>10)),
			min(least.Goroutines, runtime.NumGoroutine()),
			min(least.Descriptors, countDescriptors(t)),
		}
	}
	return least
}
