package bench

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/file"
	_ "github.com/coredns/coredns/plugin/hosts"
	clog "github.com/coredns/coredns/plugin/pkg/log"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	_ "github.com/ibarp/coredns-ibarp/plugin"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

// corefileVariable turns the test binary into a server with that Corefile.
const corefileVariable = "IBARP_BENCH_COREFILE"

func TestMain(m *testing.M) {
	corefile := os.Getenv(corefileVariable)
	if corefile == "" {
		os.Exit(m.Run())
	}
	if err := serve(corefile); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve runs CoreDNS, and answers each line of its input with a number.
func serve(corefile string) error {
	dnsserver.Directives = slices.Insert(dnsserver.Directives, slices.Index(dnsserver.Directives, "hosts"), "ibarp")
	caddy.Quiet, dnsserver.Quiet = true, true
	clog.Discard()
	if _, err := caddy.Start(caddy.CaddyfileInput{Contents: []byte(corefile), ServerTypeName: "dns"}); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	c := child{daemon: daemon.Current(), stopChurn: func() {}}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var command, argument string
		_, _ = fmt.Sscan(input.Text(), &command, &argument) // most have no argument
		n, err := c.obey(command, argument)
		if err != nil {
			return err
		}
		fmt.Println(n)
	}
	return nil
}

type child struct {
	daemon    *daemon.Daemon
	updates   atomic.Int64
	stopChurn context.CancelFunc
}

func (c *child) obey(command, argument string) (int64, error) {
	switch command {
	case "cpu":
		var usage syscall.Rusage
		err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano(), err
	case "collect":
		runtime.GC()
	case "collections":
		return runtimeMetric("/gc/cycles/total:gc-cycles"), nil
	case "heap":
		return runtimeMetric("/gc/heap/live:bytes"), nil
	case "resident":
		return residentBytes()
	case "profile":
		file, err := os.Create(argument)
		if err != nil {
			return 0, err
		}
		return 0, pprof.StartCPUProfile(file)
	case "fill":
		c.daemon.Cluster().AnnounceAll(context.Background())
		return int64(c.daemon.Engine().Stats().Level2.Entries), nil
	case "discard":
		c.daemon.Cluster().DiscardPeers()
	case "packets":
		return int64(c.daemon.Cluster().Fabric().Counts().Sent()), nil
	case "churn":
		var ctx context.Context
		ctx, c.stopChurn = context.WithCancel(context.Background())
		go c.churn(ctx, c.daemon.Cluster())
	case "calm":
		c.stopChurn()
		return c.updates.Swap(0), nil
	default:
		return 0, fmt.Errorf("unknown command %q", command)
	}
	return 0, nil
}

func residentBytes() (int64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var pages, residentPages int64
	_, err = fmt.Sscan(string(statm), &pages, &residentPages)
	return residentPages * int64(os.Getpagesize()), err
}

func runtimeMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// churn gives one aware host a new LID every millisecond, and has it say so.
func (c *child) churn(ctx context.Context, cluster *simcluster.Cluster) {
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	began := time.Now()
	for done := int64(0); ctx.Err() == nil; <-tick.C {
		for done < time.Since(began).Milliseconds() {
			n := 2 + rand.N(cluster.Len()-1)
			if node := cluster.Node(n); !node.Legacy {
				node.Interfaces[0].Port().SetLID(1 + rand.N(hw.MaxLID-1))
				cluster.Announce(n)
				c.updates.Add(1)
				done++
			}
		}
	}
}
