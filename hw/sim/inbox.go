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
	wake     chan struct{}
	reported []hw.Interface // guarded by the fabric's lock

	mu       sync.Mutex
	reports  []report  // soonest first
	lastRead time.Time // when the watcher will have read every packet
}

// A report is a packet, unless it has a call.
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
		if b.lastRead.After(arrival) {
			arrival = b.lastRead
		}
		arrival = arrival.Add(c.ReadTime)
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
			if timer.Stop(); wait > 0 {
				timer.Reset(wait)
			}
			select {
			case <-ctx.Done():
			case <-b.wake:
			case <-timer.C:
			}
		case r.call != nil:
			r.call(o)
		default:
			// Reusing one buffer, as a socket's reader does, shows up an observer that keeps the bytes.
			scratch = append(scratch[:0], r.packet.ARP...)
			r.packet.ARP = scratch
			o.Received(r.packet)
			clear(scratch)
		}
	}
}

// next takes a report that is due. Failing that, it gives the time until one
// will be, or zero if the inbox is empty.
func (b *inbox) next() (r report, wait time.Duration, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reports) == 0 {
		return report{}, 0, false
	}
	if wait := time.Until(b.reports[0].due); wait > 0 {
		return report{}, wait, false
	}
	r, b.reports[0] = b.reports[0], report{}
	b.reports = b.reports[1:]
	return r, 0, true
}
