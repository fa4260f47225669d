package sim

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An inbox holds a watcher's reports until they are due.
type inbox struct {
	wake chan struct{}
	// reported is the last report of the interfaces. The fabric's lock guards it.
	reported []hw.Interface

	mu sync.Mutex
	// reports is in the order in which they are due.
	reports []report
	// lastRead is when the watcher will have read every packet so far.
	lastRead time.Time
}

// A report is a packet, or else another call to the observer.
type report struct {
	due    time.Time
	packet hw.Packet
	call   func(hw.Observer)
}

func newInbox() *inbox { return &inbox{wake: make(chan struct{}, 1)} }

// post adds a report that is never dropped.
func (b *inbox) post(due time.Time, call func(hw.Observer)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.insert(report{due: due, call: call})
}

// offer adds a packet, unless the queue is full.
func (b *inbox) offer(arrival time.Time, p hw.Packet, c *Conditions) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reports) >= cmp.Or(c.Queue, DefaultQueue) {
		return false
	}
	if c.ReadTime > 0 {
		arrival = later(arrival, b.lastRead).Add(c.ReadTime)
		b.lastRead = arrival
	}
	b.insert(report{due: arrival, packet: p})
	return true
}

func (b *inbox) insert(r report) {
	at := len(b.reports)
	for at > 0 && b.reports[at-1].due.After(r.due) {
		at--
	}
	b.reports = slices.Insert(b.reports, at, r)
	if at == 0 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

// serve hands each report to the observer when it is due, until ctx ends.
func (b *inbox) serve(ctx context.Context, o hw.Observer) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var scratch []byte
	for ctx.Err() == nil {
		r, wait, ok := b.next()
		switch {
		case !ok:
			b.sleep(ctx, timer, wait)
		case r.call != nil:
			r.call(o)
		default:
			// The buffer is reused and cleared, so that a test fails if the observer keeps the bytes.
			scratch = append(scratch[:0], r.packet.ARP...)
			r.packet.ARP = scratch
			o.Received(r.packet)
			clear(scratch)
		}
	}
}

// sleep returns when a report has come or ctx has ended, or else after wait. Zero means no limit.
func (b *inbox) sleep(ctx context.Context, timer *time.Timer, wait time.Duration) {
	timer.Stop()
	if wait > 0 {
		timer.Reset(wait)
	}
	select {
	case <-ctx.Done():
	case <-b.wake:
	case <-timer.C:
	}
}

// next takes a report that is due. If there is none, it returns the time until there
// will be one, or zero if the inbox is empty.
func (b *inbox) next() (r report, wait time.Duration, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reports) == 0 {
		return report{}, 0, false
	}
	if wait := time.Until(b.reports[0].due); wait > 0 {
		return report{}, wait, false
	}
	r = b.reports[0]
	b.reports[0] = report{} // This lets the garbage collector have the packet.
	b.reports = b.reports[1:]
	return r, 0, true
}
