package neighbours

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// watchRetry is the pause after the kernel's table could not be read.
const watchRetry = 10 * time.Second

// A Host is the part of a machine that a Mender uses.
type Host interface {
	hw.Link
	hw.Neighbours
	hw.NeighbourTable
}

// A Mender corrects the kernel's entries that contradict the engine. Its methods may be called from many goroutines.
type Mender struct {
	host     Host
	cache    ibarp.Neighbours
	supplier *supplier
	reporter *reporter
	// wakeUp tells Run that a review is due sooner than it knew.
	wakeUp chan struct{}

	// mu guards the rest. The engine takes it under its own lock, so the Mender never
	// holds it while it calls the engine, sends or logs.
	mu       sync.Mutex
	table    table
	unwanted *rate.Limiter
	agenda   mono.Agenda
	// due has the entries that the agenda has given up for review.
	due []*entry
}

// NewMender returns a Mender for an engine and its host. It is idle until Run.
func NewMender(host Host, writer hw.NeighbourWriter, engine *ibarp.Engine, log *slog.Logger) *Mender {
	m := &Mender{
		host:     host,
		cache:    engine.Neighbours(),
		reporter: newReporter(log),
		wakeUp:   make(chan struct{}, 1),
		table:    table{},
		unwanted: rate.NewLimiter(unwantedRate, unwantedBurst),
	}
	m.supplier = newSupplier(m, writer, engine)
	return m
}

// SetKernelARP turns the supply of entries on or off.
func (m *Mender) SetKernelARP(on bool) { m.supplier.setWanted(on) }

// Run mends entries until ctx ends. It then takes back all that it has supplied. Call it once.
func (m *Mender) Run(ctx context.Context) {
	m.cache.Follow(observer{m})
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { m.watch(ctx) })
	watching.Go(func() { m.supplier.run(ctx) })

	for ctx.Err() == nil {
		due, next := m.takeDue()
		for _, e := range due {
			m.review(e)
		}
		if len(due) == 0 {
			m.sleep(ctx, next)
		}
	}
}

// watch keeps the copy of the kernel's table up to date.
func (m *Mender) watch(ctx context.Context) {
	for ctx.Err() == nil {
		err := m.host.WatchNeighbours(ctx, observer{m})
		if err == nil {
			return
		}
		observer{m}.NeighboursListed(nil)
		m.reporter.cannotWatch(err)
		select {
		case <-ctx.Done():
		case <-time.After(watchRetry):
		}
	}
}

func (m *Mender) sleep(ctx context.Context, until mono.Time) {
	var alarm <-chan time.Time
	if until != mono.Never {
		wait := until.Sub(mono.Now())
		if wait <= 0 {
			return
		}
		alarm = time.After(wait)
	}
	select {
	case <-ctx.Done():
	case <-m.wakeUp:
	case <-alarm:
	}
}

// schedule has an entry reviewed at a time, unless that is to happen sooner. The caller holds the lock.
func (m *Mender) schedule(e *entry, at mono.Time) {
	if e.reviewAt <= at {
		return
	}
	e.reviewAt = at
	m.agenda.At(at, func() {
		if e.reviewAt == at {
			e.reviewAt = mono.Never
			m.due = append(m.due, e)
		}
	})
	select {
	case m.wakeUp <- struct{}{}:
	default:
	}
}

// takeDue returns the entries whose review is due, and the time of the next review.
func (m *Mender) takeDue() (due []*entry, next mono.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := mono.Now()
	for m.agenda.Next() <= now {
		m.agenda.RunNext(now)
	}
	due = m.due
	m.due = nil
	return due, m.agenda.Next()
}

// review compares an entry with the engine's word, and acts on the verdict.
func (m *Mender) review(e *entry) {
	m.mu.Lock()
	kernel := e.NeighbourEntry
	changedAt := e.changedAt
	m.mu.Unlock()

	if m.supplier.supplies(kernel.Interface) && !kernel.Permanent {
		if reviewAt := m.supplier.review(kernel, changedAt); reviewAt != mono.Never {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.schedule(e, reviewAt)
		}
		return
	}
	holder, isConfirmed := m.cache.Confirmed(kernel.Interface, kernel.IP)
	if !isConfirmed {
		return // The kernel may know better. The next lookup has the holder checked, and brings the entry up again.
	}
	verdict := m.judge(e, holder.Addr)
	if verdict == askHolder {
		m.ask(holder, kernel)
	}
	m.reporter.report(verdict, kernel, holder)
}

// isPermanent reports whether an IP's entry is one that must be left alone.
func (m *Mender) isPermanent(k key) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.table.find(hw.NeighbourEntry{Interface: k.on, IP: k.ip})
	return e != nil && e.Permanent
}

// ask sends the holder a request for the entry's IP. A request that cannot be sent counts
// as one that is lost, and the host has counted the failure.
func (m *Mender) ask(holder ibarp.Neighbour, kernel hw.NeighbourEntry) {
	if kernel.IP.Is6() {
		_ = m.host.SolicitAt(kernel.Interface, holder.Addr, holder.SenderIP, kernel.IP)
		return
	}
	_ = m.host.Send(kernel.Interface, holder.Addr, arpRequest(holder, kernel.IP))
}

// arpRequest never has the flag that `mark` sets. The holder's kernel would take a flagged sender for a new address.
func arpRequest(holder ibarp.Neighbour, ip netip.Addr) []byte {
	request := wire.Message{Kind: wire.Request, Sender: holder.Sender, SenderIP: holder.SenderIP, Questions: []query.Target{{IP: ip}}}
	return request.Append(nil)
}
