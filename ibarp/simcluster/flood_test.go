package simcluster_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	// memoryCap makes the collector keep to it. The tests hold the live heap far below.
	memoryCap = 256 << 20
	// maxLogLines is the engine's first burst, and a line every five seconds for a minute and a half.
	maxLogLines = 20 + 18
	// maxSendRate is above the engine's limits together: 500 standard or unicast
	// requests a second, and an extended request every 10 ms on each of two ports.
	maxSendRate = 750
	// floodStep is short enough for its share of a flood to fit a queue.
	floodStep = 100 * time.Millisecond
)

// A flood is an engine under load, with a few peers that it must go on serving.
type flood struct {
	*lab
	victim, aware, legacy *host
	size, capacity        int
	length                time.Duration
	heapBefore, peakHeap  int
}

// inFlood takes the size that the flood has without -full. It is eight times the cache's capacity.
func inFlood(t *testing.T, size int, test func(*testing.T, *flood)) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(memoryCap))
	inLab(t, func(t *testing.T, l *lab) {
		f := &flood{lab: l, aware: l.aware(), legacy: l.legacy(), size: size, capacity: size / 8, length: 8 * time.Second}
		if *full {
			f.size, f.capacity, f.length = 1_000_000, ibarp.DefaultCapacity, 80*time.Second
		}
		// The cached peers would expire during the flood, unless their checks got through.
		f.victim = l.legacy().start(ibarp.Config{Capacity: f.capacity, Refresh: f.length * 3 / 8})
		pass(announcing)
		f.expectService()
		f.heapBefore = liveHeap()
		test(t, f)
		if lines := f.victim.log.count("\n"); lines > maxLogLines {
			t.Errorf("%d lines were logged", lines)
		}
	})
}

// expectService fails unless the known peers are served, and without a wait.
func (f *flood) expectService() {
	f.t.Helper()
	start := time.Now()
	f.victim.expect(byName(f.aware), query.Aware, f.aware.ib...)
	f.victim.expect(byIP(f.legacy.ip(0)), query.Legacy, f.legacy.ib[0])
	if waited := time.Since(start); waited > 0 && f.heapBefore != 0 {
		f.t.Errorf("cached peers took %v", waited)
	}
}

func (f *flood) measureHeap() { f.peakHeap = max(f.peakHeap, liveHeap()-f.heapBefore) }

// stranger returns a packet from the nth of many hosts. They are by turns aware,
// legacy and unidentified, and some claim what the victim or its peers have.
func (f *flood) stranger(n int) (hw.Delivery, []byte) {
	guid := hw.GUID(0xf100d<<32 + 2*n)
	ip, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, uint32(10<<24+2<<16+n)))
	name := fmt.Sprint("stranger", n)
	if n%100 == 0 {
		name = []*host{f.victim, f.aware}[n/100%2].name
	}
	m := wire.Message{Kind: wire.Announcement, Sender: hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, guid), QPN: 0x48}, SenderIP: ip}
	switch n % 3 {
	case 0:
		m.Extended, m.GUID, m.Parts = true, guid, 1
		m.Record = wire.Record{Incarnation: 1, Name: name, Endpoints: []wire.Endpoint{{Addr: m.Sender, LID: 7, Up: true, IPs: []netip.Addr{ip}}}}
		return hw.Multicast, m.Append(nil)
	case 1:
		m.Sender.Flags = hw.FlagAware
	}
	return hw.Broadcast, m.Append(nil)
}

func (f *flood) run(each func(n int)) (sentPerSecond int) {
	before, steps := f.Counts().Sent(), int(f.length/floodStep)
	for step := range steps {
		for n := step * f.size / steps; n < (step+1)*f.size/steps; n++ {
			each(n)
		}
		pass(floodStep)
		f.expectService()
		if step%(steps/4) == steps/4-1 {
			f.measureHeap()
		}
	}
	sentPerSecond = (f.Counts().Sent() - before) / int(f.length/time.Second)
	if sentPerSecond > maxSendRate {
		f.t.Errorf("%d packets a second were sent, want at most %d", sentPerSecond, maxSendRate)
	}
	return sentPerSecond
}

func TestAFloodOfDistinctSenders(t *testing.T) {
	// Go's maps grow at random moments, by some 40 KiB at a time. The cache must be large beside that.
	inFlood(t, 24_000, func(t *testing.T, f *flood) {
		sent := f.run(func(n int) { f.victim.ib[0].Inject(f.stranger(n)) })
		stats := f.victim.engine.Stats()
		t.Logf("%d senders: %d nodes cached, heap up by %d KiB at most, %d packets a second sent, %d lines logged",
			f.size, stats.Level2.Entries, f.peakHeap>>10, sent, f.victim.log.count("\n"))
		if stats.Level2.Entries != f.capacity || int(stats.Evictions) < f.size-f.capacity {
			t.Errorf("%d nodes are cached after %d evictions, with a capacity of %d", stats.Level2.Entries, stats.Evictions, f.capacity)
		}
		if limit := f.capacity<<10 + f.size<<4; f.peakHeap > limit {
			t.Errorf("the heap grew by %d bytes, want at most %d", f.peakHeap, limit)
		}
	})
}

func TestAFloodOfAbsentNames(t *testing.T) {
	inFlood(t, 4000, func(t *testing.T, f *flood) {
		var lookups sync.WaitGroup
		var absent, refused atomic.Int64
		sent := f.run(func(n int) {
			target := query.Target{Name: fmt.Sprint("absent", n)}
			if n%2 == 0 {
				target = byIP(netip.AddrFrom4([4]byte{10, byte(n >> 1 & 1), byte(1 + n>>10%250), byte(n >> 2)}))
			}
			lookups.Go(func() {
				switch _, err := f.victim.lookup(target); {
				case errors.Is(err, query.ErrNotFound):
					absent.Add(1)
				case errors.Is(err, query.ErrBusy):
					refused.Add(1)
				default:
					t.Errorf("%v: %v", target, err)
				}
			})
		})
		lookups.Wait()
		t.Logf("%d lookups: %d absent, %d refused as busy, heap up by %d KiB at most, %d packets a second sent, %d lines logged",
			f.size, absent.Load(), refused.Load(), f.peakHeap>>10, sent, f.victim.log.count("\n"))
		if f.peakHeap > memoryCap/8 {
			t.Errorf("the heap grew by %d bytes", f.peakHeap)
		}

		pass(2 * deadline)
		f.victim.expectError(query.Target{Name: "absent"}, query.ErrNotFound)
		newcomer := f.lab.legacy()
		f.victim.expect(byIP(newcomer.ip(0)), query.Legacy, newcomer.ib[0])
		if pending := f.victim.engine.Stats().Pending; pending > 0 {
			t.Errorf("%d questions are still pending", pending)
		}
	})
}
