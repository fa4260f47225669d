package ibsim

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

const (
	crowdSize    = 250
	pathsForEach = 500
	// offMember is the top byte of the TID's lower half, which no client counts up to.
	offMember = 12
)

// A line holds the SA's queue, in order, in front of ibsim. That and OpenSM block
// on each other's sockets for good once a few hundred datagrams are between them.
type line struct {
	waiting chan []byte
	inside  chan struct{}
}

func (l *line) feed(ctx context.Context, port *transport) {
	for {
		select {
		case <-ctx.Done():
			return
		case l.inside <- struct{}{}:
		}
		select {
		case <-ctx.Done():
			return
		case mad := <-l.waiting:
			_ = port.Send(mad) // a loss shows in the queries for each path
		}
	}
}

// A member is one of many clients on a port, since ibsim has only ten slots.
type member struct {
	*sa.Client
	line           *line
	number         byte
	sent, answered atomic.Int64
}

func (m *member) Send(mad []byte) error {
	m.sent.Add(1)
	mad[offMember] = m.number
	m.line.waiting <- mad
	return nil
}

func (m *member) deliver(mad []byte) {
	<-m.line.inside
	m.answered.Add(1)
	mad[offMember] = 0
	m.Deliver(mad)
}

// BenchmarkCrowd has many clients fetch paths at once, each for 32 callers. It reports how
// many queries each has in flight once half are done. A lost or wrong path fails it.
func BenchmarkCrowd(b *testing.B) {
	port := attach(b, startFabric(b, pathsForEach), nodeName(asker))
	crowd, queue := make([]*member, crowdSize), &line{make(chan []byte, crowdSize*pathsForEach), make(chan struct{}, sa.DefaultMaxInFlight)}
	for n := range crowd {
		crowd[n] = &member{line: queue, number: byte(n)}
		crowd[n].Client = sa.NewClient(crowd[n], sa.Config{})
	}
	port.crowd.Store(&crowd)
	total := func(of func(*member) int64) (sum float64) {
		for _, m := range crowd {
			sum += float64(of(m))
		}
		return sum
	}
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	go queue.feed(ctx, port)

	var callers errgroup.Group
	var done atomic.Int64
	var window float64
	start := time.Now()
	for n := range crowdSize * sa.DefaultMaxInFlight {
		callers.Go(func() error {
			for peer := n / crowdSize; peer < pathsForEach; peer += sa.DefaultMaxInFlight {
				if _, err := crowd[n%crowdSize].QueryPath(ctx, hw.PathQuery{SGID: portGID(asker), DGID: portGID(peer), PKey: hw.DefaultPKey}); err != nil {
					return err
				}
				if done.Add(1) == crowdSize*pathsForEach/2 {
					window = total(func(m *member) int64 { return m.sent.Load() - m.answered.Load() }) / crowdSize
				}
			}
			return nil
		})
	}
	must(b, callers.Wait())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(done.Load())/time.Since(start).Seconds(), "paths/s")
	b.ReportMetric(total(func(m *member) int64 { return m.sent.Load() })/float64(done.Load()), "queries/path")
	b.ReportMetric(window, "in-flight/client")
}
