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
	soakRounds  = 10
	soakClients = 16
)

// TestSoak runs rounds of queries, reloads and faults. After each round, every answer must
// become right again. At the end, the process must be no larger than after the third round.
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
	for round := range soakRounds {
		k.runRound(*soakTime / soakRounds)
		check(t, k.reload(k.corefile))
		k.awaitRightAnswers()
		sizes = append(sizes, measure(t))
		t.Logf("round %d: %d queries (%d hung up on), %d reloads, %d faults; %+v",
			round+1, k.queries.Load(), k.hangUps.Load(), k.reloads, k.faults, sizes[round])
	}

	// Bounded tables are still filling during the first rounds.
	early, last := sizes[2], sizes[soakRounds-1]
	heapGrew := last.HeapKiB > early.HeapKiB*5/4
	if heapGrew || last.Goroutines > early.Goroutines || last.Descriptors > early.Descriptors {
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
	// reloadEdges counts the start and the end of each reload that succeeds, so it is odd during such a reload.
	reloadEdges atomic.Int64
}

func (k *soak) runRound(length time.Duration) {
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

// query asks a random question. A fault can explain any rcode, but not another host's address.
func (k *soak) query() {
	n := 1 + rand.N(k.cluster.Len())
	name := pick(fmt.Sprintf("node%02d", n), fmt.Sprintf("10-0-%d-%d.ip", rand.N(2), n))
	isAbsent := rand.N(200) == 0
	if isAbsent {
		name = fmt.Sprintf("absent%d", rand.Int())
	}
	kind := pick("A ", "TXT ", "TYPE65280 ", "PTR ", "TXT _path.", "SRV _job._rdma.")
	asker := dns.Client{Net: pick("udp", "udp", "udp", "tcp"), Timeout: 5 * time.Second}
	m, err := k.exchange(&asker, question(kind+name))
	if err != nil {
		k.t.Errorf("%s%s over %s: %v", kind, name, asker.Net, err)
		return
	}
	if len(m.Answer) == 0 {
		return
	}
	for _, data := range outcome(m) {
		wrongIP := kind == "A " && !strings.HasSuffix(data, fmt.Sprintf(".%d", n))
		wrongPort := strings.HasPrefix(data, "v=") && !strings.Contains(data, fmt.Sprintf("gid=fe80::2:c903:0:%x", n))
		if isAbsent || wrongIP || wrongPort {
			k.t.Errorf("%s%s gave %s", kind, name, data)
		}
	}
}

func pick(choices ...string) string { return choices[rand.N(len(choices))] }

// exchange asks again in one case only. A reload hands the listening sockets on, so
// no datagram is lost, but CoreDNS's old server closes the TCP connections that
// it has accepted and not yet read. No plugin ever sees those queries.
func (k *soak) exchange(asker *dns.Client, query *dns.Msg) (*dns.Msg, error) {
	k.queries.Add(1)
	for {
		before := k.reloadEdges.Load()
		m, _, err := asker.Exchange(query, k.address())
		hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
		duringReload := before%2 == 1 || k.reloadEdges.Load() != before
		if !hungUp || !duringReload {
			return m, err
		}
		k.hangUps.Add(1)
	}
}

// breakSomething starts a random fault, or publishes a service, and returns the function that undoes it.
func (k *soak) breakSomething() (repair func()) {
	k.faults++
	rail := k.random.IntN(2)
	node := k.cluster.Node(1 + k.random.IntN(k.cluster.Len()))
	port := node.Interfaces[rail].Port()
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
	default:
		app := client.Client{Socket: k.socket}
		publication, err := app.Publish(k.t.Context(), client.Offer{Name: "job", Port: 7471})
		check(k.t, err)
		return func() { check(k.t, publication.Close()) }
	}
}

// reloadOnce loads a bad Corefile and the good one by turns.
func (k *soak) reloadOnce() {
	k.reloads++
	if k.reloads%2 == 1 {
		k.wantReloadToFail(k.bad[k.random.IntN(len(k.bad))])
		return
	}
	k.reloadEdges.Add(1)
	defer k.reloadEdges.Add(1)
	check(k.t, k.reload(k.corefile))
}

func (k *soak) awaitRightAnswers() {
	for n := 1; n <= k.cluster.Len(); n++ {
		node := k.cluster.Node(n)
		eventually(k.t, node.Name+" is served as it is", func() bool {
			return describesAll(k.addresses(node.Name), node.Interfaces)
		})
	}
}

// describesAll reports whether there is one record for each interface, with its GID and its present LID.
func describesAll(records []record.Address, interfaces []*sim.Interface) bool {
	for _, iface := range interfaces {
		state := iface.State()
		describes := func(a record.Address) bool { return a.GID == state.Addr.GID && a.LID == state.Port.LID }
		if !slices.ContainsFunc(records, describes) {
			return false
		}
	}
	return len(records) == len(interfaces)
}

type size struct{ HeapKiB, Goroutines, Descriptors int }

// measure returns the smallest of several readings, since background checks come and go.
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
