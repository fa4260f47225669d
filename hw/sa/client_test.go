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

// A manualSA is an SA whose answers a test gives by hand. Each test runs in a
// synctest bubble, which fails it if a goroutine outlives it.
type manualSA struct {
	*sa.Client
	t *testing.T

	mu       sync.Mutex
	sendErr  error
	requests []mad.Request
	times    []time.Time
}

func withManualSA(t *testing.T, cfg sa.Config, test func(*testing.T, *manualSA)) {
	synctest.Test(t, func(t *testing.T) {
		m := &manualSA{t: t}
		m.Client = sa.NewClient(m, cfg)
		test(t, m)
	})
}

func (m *manualSA) Send(b []byte) error {
	request, err := mad.DecodeRequest(b)
	if err != nil {
		m.t.Error(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request)
	m.times = append(m.times, time.Now())
	return m.sendErr
}

func (m *manualSA) sent() []mad.Request {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func answer(r mad.Request, dlid hw.LID) mad.Response {
	return mad.Response{TID: r.TID, Path: hw.Path{SGID: r.SGID, DGID: r.DGID, PKey: r.PKey, SLID: 1, DLID: dlid}}
}

func queryFor(peer int) hw.PathQuery {
	return hw.PathQuery{SGID: hw.NewGID(hw.DefaultPrefix, 0xa), DGID: hw.NewGID(hw.DefaultPrefix, hw.GUID(peer)), PKey: 0x8123}
}

// ask starts a query, and returns a function that requires its result.
func (m *manualSA) ask(ctx context.Context, peer int) (expect func(hw.LID, error)) {
	var path hw.Path
	var err error
	var asking sync.WaitGroup
	asking.Go(func() { path, err = m.QueryPath(ctx, queryFor(peer)) })
	synctest.Wait()
	return func(dlid hw.LID, wantErr error) {
		m.t.Helper()
		asking.Wait()
		if path.DLID != dlid || !errors.Is(err, wantErr) {
			m.t.Errorf("peer %d: got LID %v, %v; want %v, %v", peer, path.DLID, err, dlid, wantErr)
		}
	}
}

func (m *manualSA) expectStats(want sa.Stats) {
	m.t.Helper()
	synctest.Wait()
	if got := m.Stats(); got != want {
		m.t.Errorf("stats are %+v, not %+v", got, want)
	}
}

func TestStatuses(t *testing.T) {
	for status, want := range map[mad.Status]error{
		mad.StatusNoRecords:  hw.ErrNoPath,
		mad.StatusInvalidGID: hw.ErrNoPath,
		mad.StatusInvalid:    hw.ErrSASilent,
	} {
		withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
			expect := m.ask(t.Context(), 2)
			m.Deliver(mad.Response{TID: m.sent()[0].TID, Status: status}.Encode())
			expect(0, want)
			m.expectStats(sa.Stats{Sent: 1})
		})
	}
}

func TestBusySAIsAskedAgainLater(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		expect := m.ask(t.Context(), 2)
		m.Deliver(mad.Response{TID: m.sent()[0].TID, Status: mad.StatusBusy}.Encode())
		m.expectStats(sa.Stats{Sent: 1})
		time.Sleep(400 * time.Millisecond)
		m.Deliver(answer(m.sent()[1], 9).Encode())
		expect(9, nil)
	})
}

func TestSilenceIsRetriedWithJitteredBackoff(t *testing.T) {
	firstGaps := make(map[time.Duration]bool)
	for seed := range uint64(20) {
		withManualSA(t, sa.Config{Seed: seed + 1}, func(t *testing.T, m *manualSA) {
			start := time.Now()
			m.ask(t.Context(), 2)(0, hw.ErrSASilent)
			m.expectStats(sa.Stats{Sent: 3, Retries: 2, Timeouts: 1})
			first, second := m.times[1].Sub(m.times[0]), m.times[2].Sub(m.times[1])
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
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		expect := m.ask(t.Context(), 2)
		time.Sleep(1500 * time.Millisecond)
		for n, request := range m.sent() {
			m.Deliver(answer(request, hw.LID(10+n)).Encode())
		}
		expect(10, nil)
		m.expectStats(sa.Stats{Sent: 3, Retries: 2, Late: 2})
	})
}

func TestBadAnswersChangeNothing(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		expect := m.ask(t.Context(), 2)
		request := m.sent()[0]
		otherPeer, otherPartition, limited := answer(request, 5), answer(request, 5), answer(request, 9)
		otherPeer.Path.DGID[15]++
		otherPartition.Path.PKey = hw.DefaultPKey
		limited.Path.PKey = 0x0123
		noLID := answer(request, 0)
		for _, bad := range [][]byte{nil, request.Encode(), noLID.Encode(), otherPeer.Encode(), otherPartition.Encode()} {
			m.Deliver(bad)
		}
		m.Deliver(limited.Encode())
		expect(9, nil)
		m.expectStats(sa.Stats{Sent: 1, Malformed: 5})
	})
}

func TestSendErrors(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		m.sendErr = fmt.Errorf("umad0: %w", hw.ErrNoSAAccess)
		m.ask(t.Context(), 2)(0, hw.ErrNoSAAccess)
		m.expectStats(sa.Stats{Sent: 1})

		m.sendErr = errors.New("no SM")
		expect := m.ask(t.Context(), 2)
		expect(0, hw.ErrSASilent)
		expect(0, m.sendErr)
		m.expectStats(sa.Stats{Sent: 4, Retries: 2, Timeouts: 1})
	})
}

func TestCrowdIsMergedAndCapped(t *testing.T) {
	const callers, peers, limit = 1500, 64, 8
	withManualSA(t, sa.Config{MaxInFlight: limit}, func(t *testing.T, m *manualSA) {
		var expects []func(hw.LID, error)
		for n := range callers {
			expects = append(expects, m.ask(t.Context(), n%peers+1))
		}
		for n := range peers {
			sent := m.sent()
			if want := min(n+limit, peers); len(sent) != want {
				t.Fatalf("after %d answers, %d queries were sent, not %d", n, len(sent), want)
			}
			m.Deliver(answer(sent[n], hw.LID(sent[n].DGID.GUID())).Encode())
		}
		for n, expect := range expects {
			expect(hw.LID(n%peers+1), nil)
		}
		m.expectStats(sa.Stats{Sent: peers, Merged: callers - peers})
	})
}

func TestPatienceIncludesTheWaitForATurn(t *testing.T) {
	withManualSA(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, m *manualSA) {
		start := time.Now()
		for _, expect := range []func(hw.LID, error){m.ask(t.Context(), 1), m.ask(t.Context(), 2), m.ask(t.Context(), 3)} {
			expect(0, hw.ErrSASilent)
		}
		if took := time.Since(start); took != sa.Patience {
			t.Errorf("the last gave up after %v", took)
		}
	})
}

func TestQueryOutlivesItsFirstCaller(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		ctx, cancel := context.WithCancel(t.Context())
		first, second := m.ask(ctx, 2), m.ask(t.Context(), 2)
		cancel()
		first(0, context.Canceled)
		m.Deliver(answer(m.sent()[0], 9).Encode())
		second(9, nil)
	})
}

func TestAbandonedQueryIsNeverJoined(t *testing.T) {
	withManualSA(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, m *manualSA) {
		ctx, cancel := context.WithCancel(t.Context())
		abandoned := m.ask(ctx, 2)
		go func() {
			time.Sleep(time.Millisecond)
			for n, request := range m.sent() {
				m.Deliver(answer(request, []hw.LID{298, 209}[n]).Encode())
			}
		}()
		// Ask again before the first caller has had a chance to wake.
		cancel()
		if path, err := m.QueryPath(t.Context(), queryFor(2)); path.DLID != 209 {
			t.Errorf("got LID %v, %v; want the one from after the cancellation", path.DLID, err)
		}
		abandoned(0, context.Canceled)
		m.expectStats(sa.Stats{Sent: 2, Late: 1})
	})
}

// longDeadline gives a query the time to outlive Patience.
func longDeadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func TestQueryStaysOpenForItsLifetime(t *testing.T) {
	withManualSA(t, sa.Config{MaxInFlight: 1}, func(t *testing.T, m *manualSA) {
		late, unanswered, queued := m.ask(longDeadline(t), 1), m.ask(longDeadline(t), 2), m.ask(longDeadline(t), 3)
		time.Sleep(sa.Lifetime - time.Millisecond)
		m.Deliver(answer(m.sent()[0], 9).Encode())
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
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		var expects []func(hw.LID, error)
		for peer := range 10 {
			expects = append(expects, m.ask(t.Context(), peer+1))
		}
		time.Sleep(400 * time.Millisecond)
		m.expectStats(sa.Stats{Sent: 11, Retries: 1})
		m.Deliver(answer(m.sent()[10], 9).Encode())
		m.expectStats(sa.Stats{Sent: 20, Retries: 10})
		for _, request := range m.sent()[11:] {
			m.Deliver(answer(request, 9).Encode())
		}
		for _, expect := range expects {
			expect(9, nil)
		}
	})
}

func TestANodeRecordThatComesJustAfterThePathWins(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		want := hw.NodeRecord{GUID: 0x5a, LID: 90, Type: hw.NodeSwitch}
		var asking sync.WaitGroup
		defer asking.Wait()
		asking.Go(func() {
			if got, err := m.QueryLID(t.Context(), queryFor(0).SGID, want.LID); got != want {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		})
		time.Sleep(400 * time.Millisecond)
		sent := m.sent()
		if len(sent) != 3 || sent[1].Kind != mad.NodeAtLID || sent[2].Kind != mad.PathToLID {
			t.Fatalf("sent %+v; want a retry that asks for the node and for the path", sent)
		}

		path := answer(sent[2], want.LID)
		path.Path.DGID = hw.NewGID(hw.DefaultPrefix, want.GUID)
		m.Deliver(path.Encode())
		time.Sleep(50 * time.Millisecond)
		m.Deliver(mad.Response{TID: sent[1].TID, Node: want}.Encode())
	})
}

func TestWindowFollowsTheRoundTrip(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		ctx, cancel := context.WithCancel(longDeadline(t))
		defer cancel()
		for peer := range 200 {
			m.ask(ctx, peer+1)
		}
		var windows []int
		answered := 0
		for _, ms := range []int{200, 200, 200, 200, 1, 1, 1, 1} {
			open := m.sent()[answered:]
			time.Sleep(time.Duration(ms) * time.Millisecond)
			for _, request := range open {
				m.Deliver(answer(request, 9).Encode())
			}
			windows = append(windows, len(open))
			answered += len(open)
		}
		if want := []int{32, 16, 8, 4, 4, 8, 16, 32}; !slices.Equal(windows, want) {
			t.Errorf("in flight: %d, want %d", windows, want)
		}
	})
}
