package resolver

import (
	"context"
	"errors"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A flakySite has birch alone, for a minute at a time, and takes 10 ms to say so.
type flakySite struct {
	calls        atomic.Int32
	broken, hung atomic.Bool
}

func (s *flakySite) ask(ctx context.Context, name string) ([]netip.Addr, time.Duration, error) {
	s.calls.Add(1)
	time.Sleep(10 * time.Millisecond)
	switch {
	case s.hung.Load():
		<-ctx.Done()
		return nil, 0, ctx.Err()
	case s.broken.Load():
		return nil, 0, errors.New("SERVFAIL")
	}
	return site(map[string]string{"birch": "10.0.0.2"})(ctx, name)
}

const upstreamBirch = "static :: lid=0 [10.0.0.2]"

func TestUpstreamIsAskedOncePerTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s flakySite
		r := New(Config{Upstream: Upstream{Ask: s.ask}})
		for _, step := range []struct {
			wait  time.Duration
			calls int32
		}{{0, 2}, {59 * time.Second, 2}, {2 * time.Second, 4}} {
			time.Sleep(step.wait)
			var asking sync.WaitGroup
			for range 20 {
				asking.Go(func() { wantError(t, r, "birch", nil) })
				asking.Go(func() { wantError(t, r, "cedar", query.ErrNotFound) })
			}
			asking.Wait()
			if got := s.calls.Load(); got != step.calls {
				t.Errorf("%d calls, want %d", got, step.calls)
			}
		}
	})
}

func TestUpstreamFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s flakySite
		r := New(Config{Upstream: Upstream{Ask: s.ask}, Inventory: source(t, dump("dogwood", 4))})
		wantEndpoints(t, r, "birch", upstreamBirch)

		s.broken.Store(true)
		time.Sleep(maxStale)
		wantEndpoints(t, r, "birch", upstreamBirch)
		wantError(t, r, "cedar", query.ErrUpstream)
		wantEndpoints(t, r, "dogwood", "static fe80::41 lid=941 []", "static fe80::42 lid=942 []")

		s.hung.Store(true)
		time.Sleep(2 * time.Minute)
		wantError(t, r, "birch", query.ErrUpstream)

		s.broken.Store(false)
		s.hung.Store(false)
		time.Sleep(minTTL)
		wantEndpoints(t, r, "birch", upstreamBirch)
	})
}

func TestUpstreamFailureFreesNoNameForAPacket(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.aware(4, "birch")
		var s flakySite
		s.broken.Store(true)
		r := w.resolver(s.ask)
		wantError(w.T, r, "birch", query.ErrUpstream)
		wantEndpoints(w.T, r, "10.0.0.4", both(query.Aware, 4)...)
	})
}

func TestFloodOfNamesEvictsNoHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(Config{Upstream: Upstream{Ask: site(map[string]string{"birch": "10.0.0.2"})}})
		wantEndpoints(t, r, "birch", upstreamBirch)
		for i := range maxRemembered + 100 {
			wantError(t, r, "n"+strconv.Itoa(i), query.ErrNotFound)
		}
		if hosts, others := r.upstream.memory.upstreamHosts.Len(), r.upstream.memory.upstreamOthers.Len(); hosts != 1 || others != maxRemembered {
			t.Errorf("remembers %d hosts and %d other names", hosts, others)
		}
	})
}
