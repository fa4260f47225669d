package sa_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// A desk is an SA whose answers a test gives by hand. Each test runs in a
// synctest bubble, which fails it if a goroutine outlives it.
type desk struct {
	*sa.Client
	t *testing.T

	mu       sync.Mutex
	sendErr  error
	requests []mad.Request
	times    []time.Time
}

func atDesk(t *testing.T, cfg sa.Config, test func(*testing.T, *desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := &desk{t: t}
		d.Client = sa.NewClient(d, cfg)
		test(t, d)
	})
}

func (d *desk) Send(b []byte) error {
	request, err := mad.DecodeRequest(b)
	if err != nil {
		d.t.Error(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requests, d.times = append(d.requests, request), append(d.times, time.Now())
	return d.sendErr
}

func (d *desk) sent() []mad.Request {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.requests)
}

func answer(r mad.Request, dlid hw.LID) mad.Response {
	return mad.Response{TID: r.TID, Path: hw.Path{SGID: r.SGID, DGID: r.DGID, PKey: r.PKey, SLID: 1, DLID: dlid}}
}

func queryFor(peer int) hw.PathQuery {
	return hw.PathQuery{SGID: hw.NewGID(hw.DefaultPrefix, 0xa), DGID: hw.NewGID(hw.DefaultPrefix, hw.GUID(peer)), PKey: 0x8123}
}

// ask starts a query, and returns a function that requires its result.
func (d *desk) ask(ctx context.Context, peer int) (expect func(hw.LID, error)) {
	var path hw.Path
	var err error
	var asking sync.WaitGroup
	asking.Go(func() { path, err = d.QueryPath(ctx, queryFor(peer)) })
	synctest.Wait()
	return func(dlid hw.LID, wantErr error) {
		d.t.Helper()
		if asking.Wait(); path.DLID != dlid || !errors.Is(err, wantErr) {
			d.t.Errorf("peer %d: got LID %v, %v; want %v, %v", peer, path.DLID, err, dlid, wantErr)
		}
	}
}

func (d *desk) expectStats(want sa.Stats) {
	d.t.Helper()
	synctest.Wait()
	if got := d.Stats(); got != want {
		d.t.Errorf("stats are %+v, not %+v", got, want)
	}
}

func TestStatuses(t *testing.T) {
	for status, want := range map[mad.Status]error{
		mad.StatusNoRecords:  hw.ErrNoPath,
		mad.StatusInvalidGID: hw.ErrNoPath,
		mad.StatusInvalid:    hw.ErrSASilent,
	} {
		atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
			expect := d.ask(t.Context(), 2)
			d.Deliver(mad.Response{TID: d.sent()[0].TID, Status: status}.Encode())
			expect(0, want)
			d.expectStats(sa.Stats{Sent: 1})
		})
	}
}

func TestBusySAIsAskedAgainLater(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		expect := d.ask(t.Context(), 2)
		d.Deliver(mad.Response{TID: d.sent()[0].TID, Status: mad.StatusBusy}.Encode())
		d.expectStats(sa.Stats{Sent: 1})
		time.Sleep(400 * time.Millisecond)
		d.Deliver(answer(d.sent()[1], 9).Encode())
		expect(9, nil)
	})
}

func TestSilenceIsRetriedWithJitteredBackoff(t *testing.T) {
	firstGaps := make(map[time.Duration]bool)
	for seed := range uint64(20) {
		atDesk(t, sa.Config{Seed: seed + 1}, func(t *testing.T, d *desk) {
			start := time.Now()
			d.ask(t.Context(), 2)(0, hw.ErrSASilent)
			d.expectStats(sa.Stats{Sent: 3, Retries: 2, Timeouts: 1})
			first, second := d.times[1].Sub(d.times[0]), d.times[2].Sub(d.times[1])
			if first < 200*time.Millisecond || second <= first || time.Since(start) != sa.Patience {
				t.Errorf("retried after %v and %v, and gave up after %v", first, second, time.Since(start))
			}
			firstGaps[first] = true
		})
	}
	if len(firstGaps) < 20 {
		t.Errorf("20 clients retried at only %d different times", len(firstGaps))
	}
}

func TestSlowAnswerToAnEarlierAttemptCounts(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		expect := d.ask(t.Context(), 2)
		time.Sleep(1500 * time.Millisecond)
		for n, request := range d.sent() {
			d.Deliver(answer(request, hw.LID(10+n)).Encode())
		}
		expect(10, nil)
		d.expectStats(sa.Stats{Sent: 3, Retries: 2, Late: 2})
	})
}

func TestBadAnswersChangeNothing(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		expect := d.ask(t.Context(), 2)
		request := d.sent()[0]
		otherPeer, otherPartition, limited := answer(request, 5), answer(request, 5), answer(request, 9)
		otherPeer.Path.DGID[15]++
		otherPartition.Path.PKey = hw.DefaultPKey
		limited.Path.PKey = 0x0123
		for _, b := range [][]byte{nil, request.Encode(), answer(request, 0).Encode(), otherPeer.Encode(), otherPartition.Encode(), limited.Encode()} {
			d.Deliver(b)
		}
		expect(9, nil)
		d.expectStats(sa.Stats{Sent: 1, Malformed: 5})
	})
}

func TestSendErrors(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		d.sendErr = fmt.Errorf("umad0: %w", hw.ErrNoSAAccess)
		d.ask(t.Context(), 2)(0, hw.ErrNoSAAccess)
		d.expectStats(sa.Stats{Sent: 1})

		d.sendErr = errors.New("no SM")
		expect := d.ask(t.Context(), 2)
		expect(0, hw.ErrSASilent)
		expect(0, d.sendErr)
		d.expectStats(sa.Stats{Sent: 4, Retries: 2, Timeouts: 1})
	})
}

func TestCrowdIsMergedAndCapped(t *testing.T) {
	const callers, peers, limit = 1500, 64, 8
	atDesk(t, sa.Config{MaxInFlight: limit}, func(t *testing.T, d *desk) {
		var expects []func(hw.LID, error)
		for n := range callers {
			expects = append(expects, d.ask(t.Context(), n%peers+1))
		}
		for n := range peers {
			sent := d.sent()
			if want := min(n+limit, peers); len(sent) != want {
				t.Fatalf("after %d answers, %d queries were sent, not %d", n, len(sent), want)
			}
			d.Deliver(answer(sent[n], hw.LID(sent[n].DGID.GUID())).Encode())
		}
		for n, expect := range expects {
			expect(hw.LID(n%peers+1), nil)
		}
		d.expectStats(sa.Stats{Sent: peers, Merged: callers - peers})
	})
}

func TestPatienceIncludesTheWaitForATurn(t *testing.T) {
	atDesk(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, d *desk) {
		start := time.Now()
		for _, expect := range []func(hw.LID, error){d.ask(t.Context(), 1), d.ask(t.Context(), 2), d.ask(t.Context(), 3)} {
			expect(0, hw.ErrSASilent)
		}
		if took := time.Since(start); took != sa.Patience {
			t.Errorf("the last gave up after %v", took)
		}
	})
}

func TestQueryOutlivesItsFirstCaller(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		ctx, cancel := context.WithCancel(t.Context())
		first, second := d.ask(ctx, 2), d.ask(t.Context(), 2)
		cancel()
		first(0, context.Canceled)
		d.Deliver(answer(d.sent()[0], 9).Encode())
		second(9, nil)
	})
}

func TestAbandonedQueryIsNeverJoined(t *testing.T) {
	atDesk(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, d *desk) {
		ctx, cancel := context.WithCancel(t.Context())
		abandoned := d.ask(ctx, 2)
		go func() {
			time.Sleep(time.Millisecond)
			for n, request := range d.sent() {
				d.Deliver(answer(request, []hw.LID{298, 209}[n]).Encode())
			}
		}()
		// Ask again before the first caller has had a chance to wake.
		cancel()
		if path, err := d.QueryPath(t.Context(), queryFor(2)); path.DLID != 209 {
			t.Errorf("got LID %v, %v; want the one from after the cancellation", path.DLID, err)
		}
		abandoned(0, context.Canceled)
		d.expectStats(sa.Stats{Sent: 2, Late: 1})
	})
}

// patiently gives a query the time to outlive Patience.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func TestQueryStaysOpenForItsLifetime(t *testing.T) {
	atDesk(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, d *desk) {
		late, unanswered, queued := d.ask(patiently(t), 1), d.ask(patiently(t), 2), d.ask(patiently(t), 3)
		time.Sleep(sa.Lifetime - time.Millisecond)
		d.Deliver(answer(d.sent()[0], 9).Encode())
		late(9, nil)
		start := time.Now()
		unanswered(0, hw.ErrSASilent)
		queued(0, hw.ErrSASilent)
		if took := time.Since(start); took != sa.Lifetime {
			t.Errorf("the others gave up %v after the first turn", took)
		}
	})
}

func TestOnlyTheOldestIsRepeatedUntilAnAnswerShowsLoss(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		var expects []func(hw.LID, error)
		for peer := range 10 {
			expects = append(expects, d.ask(t.Context(), peer+1))
		}
		time.Sleep(400 * time.Millisecond)
		d.expectStats(sa.Stats{Sent: 11, Retries: 1})
		d.Deliver(answer(d.sent()[10], 9).Encode())
		d.expectStats(sa.Stats{Sent: 20, Retries: 10})
		for _, request := range d.sent()[11:] {
			d.Deliver(answer(request, 9).Encode())
		}
		for _, expect := range expects {
			expect(9, nil)
		}
	})
}

func TestWindowFollowsTheRoundTrip(t *testing.T) {
	atDesk(t, sa.Config{}, func(t *testing.T, d *desk) {
		ctx, cancel := context.WithCancel(patiently(t))
		defer cancel()
		for peer := range 200 {
			d.ask(ctx, peer+1)
		}
		var windows []int
		answered := 0
		for _, ms := range []int{200, 200, 200, 200, 1, 1, 1, 1} {
			open := d.sent()[answered:]
			time.Sleep(time.Duration(ms) * time.Millisecond)
			for _, request := range open {
				d.Deliver(answer(request, 9).Encode())
			}
			windows, answered = append(windows, len(open)), answered+len(open)
		}
		if want := []int{32, 16, 8, 4, 4, 8, 16, 32}; !slices.Equal(windows, want) {
			t.Errorf("in flight: %d, want %d", windows, want)
		}
	})
}
