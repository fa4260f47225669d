package sa_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// askForTable starts a query for a table, and returns a function that requires its result.
func (m *manualSA) askForTable(ctx context.Context) (expect func(paths int, err error)) {
	var table []hw.Path
	var err error
	var asking sync.WaitGroup
	asking.Go(func() {
		table, err = m.QueryPathTable(ctx, hw.TableQuery{SGID: queryFor(0).SGID, PKey: queryFor(0).PKey})
	})
	synctest.Wait()
	return func(paths int, wantErr error) {
		m.t.Helper()
		asking.Wait()
		if len(table) != paths || !errors.Is(err, wantErr) {
			m.t.Errorf("got %d paths, %v; want %d, %v", len(table), err, paths, wantErr)
		}
	}
}

func tableFor(r mad.Request, paths int) mad.Response {
	response := mad.Response{TID: r.TID, IsTable: true}
	for n := 1; n <= paths; n++ {
		r.DGID = queryFor(n).DGID
		response.Table = append(response.Table, answer(r, hw.LID(n)).Path)
	}
	return response
}

// askForMany starts queries for paths, which last until the test ends.
func (m *manualSA) askForMany(peers int) {
	ctx := longDeadline(m.t)
	for n := 1; n <= peers; n++ {
		m.ask(ctx, n)
	}
}

func (m *manualSA) expectSent(when string, want int) {
	m.t.Helper()
	if got := len(m.sent()); got != want {
		m.t.Errorf("%s, %d requests have been sent, not %d", when, got, want)
	}
}

func TestCallersShareATableThatHasOnlyWhatWasAskedFor(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		first, second := m.askForTable(t.Context()), m.askForTable(t.Context())
		request := m.sent()[0]
		m.Deliver(answer(request, 9).Encode()) // One path is no table.
		response := tableFor(request, 20)
		response.Table[0].SGID[15]++
		response.Table[1].PKey = hw.DefaultPKey
		m.Deliver(response.Encode())
		first(18, nil)
		second(18, nil)
		m.expectStats(sa.Stats{Sent: 1, Merged: 1, Malformed: 1})
	})
}

func TestATableIsAskedForOnlyOnce(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		start := time.Now()
		expectTable, expectPath := m.askForTable(longDeadline(t)), m.ask(t.Context(), 2)
		m.Deliver(answer(m.sent()[1], 9).Encode())
		expectPath(9, nil)
		expectTable(0, hw.ErrSASilent)
		m.expectStats(sa.Stats{Sent: 2, Timeouts: 1})
		if took := time.Since(start); took != sa.Lifetime {
			t.Errorf("the table was given up after %v", took)
		}
	})
}

func TestStatusesOfATable(t *testing.T) {
	for status, want := range map[mad.Status]error{mad.StatusInvalid: hw.ErrSADeclined, mad.StatusBusy: hw.ErrSASilent} {
		withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
			expect := m.askForTable(t.Context())
			m.Deliver(mad.Response{TID: m.sent()[0].TID, Status: status, IsTable: true}.Encode())
			expect(0, want)
			m.expectStats(sa.Stats{Sent: 1})
		})
	}
}

func TestATableNeedsNoRoomInTheWindow(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		m.askForMany(100)
		m.askForTable(t.Context())
		m.expectSent("with a full window", sa.DefaultMaxInFlight+1)
	})
}

func TestSingleQueriesAreHeldUntilTheSAHasPassedTheTable(t *testing.T) {
	for name, respond := range map[string]func(sent []mad.Request) mad.Response{
		"the table comes":    func(sent []mad.Request) mad.Response { return tableFor(sent[0], 20) },
		"a later path comes": func(sent []mad.Request) mad.Response { return answer(sent[1], 9) },
	} {
		t.Run(name, func(t *testing.T) {
			withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
				m.askForTable(t.Context())
				m.askForMany(20)
				time.Sleep(50 * time.Millisecond)
				m.expectSent("before any answer", 1+1)

				m.Deliver(respond(m.sent()).Encode())
				time.Sleep(99 * time.Millisecond)
				if sent := len(m.sent()); sent > 1+2 {
					t.Errorf("within the grace, %d requests have been sent", sent)
				}
				time.Sleep(time.Millisecond)
				m.expectSent("after the grace", 1+20)
			})
		})
	}
}

func TestQueriesThatATableMakesNeedlessAreNotSent(t *testing.T) {
	withManualSA(t, sa.Config{}, func(t *testing.T, m *manualSA) {
		m.askForTable(t.Context())
		var cancels []context.CancelFunc
		for n := 1; n <= 20; n++ {
			ctx, cancel := context.WithCancel(longDeadline(t))
			cancels = append(cancels, cancel)
			m.ask(ctx, n)
		}
		m.Deliver(tableFor(m.sent()[0], 20).Encode())
		for _, cancel := range cancels {
			cancel()
			synctest.Wait()
		}
		time.Sleep(time.Second)
		m.expectSent("after the table", 1+1)
	})
}
