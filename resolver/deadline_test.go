package resolver

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// withAllSilent has upstream hang and both SAs keep silent, once birch has been found through upstream.
func withAllSilent(t *testing.T, test func(w *world, ask func(context.Context) error)) {
	t.Helper()
	for _, name := range []string{"birch", "cedar", "dogwood"} { // stale, in a dump, and unknown
		for _, routes := range []bool{false, true} {
			inWorld(t, ibarp.Config{}, func(w *world) {
				w.legacy(2)
				w.legacy(3)
				var s flakySite
				r := w.resolver(s.ask, dump("cedar", 3))
				lookup(w.T, r, "birch", query.Query{})
				s.hung.Store(true)
				w.rails[0].SilenceSA(true)
				w.rails[1].SilenceSA(true)
				time.Sleep(2 * time.Minute)
				test(w, func(ctx context.Context) (err error) {
					w.Logf("%s, with routes: %v", name, routes)
					_, err = ask(ctx, r, name, query.Query{LIDs: true, Routes: routes})
					return err
				})
				time.Sleep(time.Minute) // for what is still being asked
			})
		}
	}
}

func TestOneDeadlineCoversAllSources(t *testing.T) {
	withAllSilent(t, func(w *world, ask func(context.Context) error) {
		start := time.Now()
		if err := ask(w.Context()); time.Since(start) > 2*time.Second || errors.Is(err, query.ErrNotFound) {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestCallersDeadlineIsKept(t *testing.T) {
	withAllSilent(t, func(w *world, ask func(context.Context) error) {
		const patience = 100 * time.Millisecond
		ctx, cancel := context.WithTimeout(w.Context(), patience)
		defer cancel()
		start := time.Now()
		if err := ask(ctx); time.Since(start) > patience || !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestStaleUpstreamAnswerLeavesTimeForTheFabric(t *testing.T) {
	inWorld(t, ibarp.Config{}, func(w *world) {
		w.legacy(2)
		var s flakySite
		r := w.resolver(s.ask)
		lookup(w.T, r, "birch", query.Query{})
		s.hung.Store(true)
		time.Sleep(10 * time.Minute)
		wantEndpoints(w.T, r, "birch", both(query.Legacy, 2)[0])
		time.Sleep(upstreamTimeout)
	})
}
