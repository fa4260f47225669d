package ibsim

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw/sa"
)

const (
	crowdSize    = 250
	pathsForEach = 500
	// offMember is the byte of a MAD that holds the number of the member that sent it.
	// It is the top byte of the TID's lower half, and no client's TIDs grow large enough to use it.
	offMember = 12
)

// A queue holds queries in order, and lets only a few into ibsim at a time. With a few hundred
// datagrams between them, ibsim and OpenSM would block on each other's sockets for ever.
type queue struct {
	waiting chan []byte
	// inside has an element for each query that is in ibsim.
	inside chan struct{}
}

func (q *queue) feed(ctx context.Context, port *transport) {
	for {
		select {
		case <-ctx.Done():
			return
		case q.inside <- struct{}{}:
		}
		select {
		case <-ctx.Done():
			return
		case mad := <-q.waiting:
			_ = port.Send(mad) // the client repeats a lost query, which the figure queries/path counts
		}
	}
}

// A member is one of many SA clients that share a port, since ibsim takes only ten connections.
type member struct {
	*sa.Client
	queue          *queue
	number         byte
	sent, answered atomic.Int64
}

func (m *member) Send(mad []byte) error {
	m.sent.Add(1)
	mad[offMember] = m.number
	m.queue.waiting <- mad
	return nil
}

func (m *member) deliver(mad []byte) {
	<-m.queue.inside
	m.answered.Add(1)
	mad[offMember] = 0
	m.Deliver(mad)
}

// totals returns how many queries the members have sent, and how many answers they have received.
func totals(crowd []*member) (sent, answered float64) {
	for _, m := range crowd {
		sent += float64(m.sent.Load())
		answered += float64(m.answered.Load())
	}
	return sent, answered
}

// BenchmarkCrowd has many clients fetch paths at once, each for 32 callers. It reports how
// many queries each client has in flight when half the paths are done. A failed query fails it.
func BenchmarkCrowd(b *testing.B) {
	simulator := startFabric(b, pathsForEach)
	port := attach(b, simulator, nodeName(asker))
	shared := &queue{
		waiting: make(chan []byte, crowdSize*pathsForEach),
		inside:  make(chan struct{}, sa.DefaultMaxInFlight),
	}
	crowd := make([]*member, crowdSize)
	for n := range crowd {
		crowd[n] = &member{queue: shared, number: byte(n)}
		crowd[n].Client = sa.NewClient(crowd[n], sa.Config{})
	}
	port.crowd.Store(&crowd)
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	go shared.feed(ctx, port)

	var callers errgroup.Group
	var done atomic.Int64
	var inFlight float64
	start := time.Now()
	for n := range crowdSize * sa.DefaultMaxInFlight {
		client := crowd[n%crowdSize]
		firstPeer := n / crowdSize
		callers.Go(func() error {
			for peer := firstPeer; peer < pathsForEach; peer += sa.DefaultMaxInFlight {
				if _, err := client.QueryPath(ctx, queryFor(peer)); err != nil {
					return err
				}
				finished := done.Add(1)
				if finished == crowdSize*pathsForEach/2 {
					sent, answered := totals(crowd)
					inFlight = (sent - answered) / crowdSize
				}
			}
			return nil
		})
	}
	must(b, callers.Wait())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(done.Load())/time.Since(start).Seconds(), "paths/s")
	sent, _ := totals(crowd)
	b.ReportMetric(sent/float64(done.Load()), "queries/path")
	b.ReportMetric(inFlight, "in-flight/client")
}
