package linux

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// kernelPathDeadline is a quarter of the time that the kernel waits by default.
	kernelPathDeadline = 500 * time.Millisecond
	// maxKernelQueries may be open at once. The kernel takes any more to the SA.
	maxKernelQueries = 1024
)

// A PathSource returns a path that is known to be current, or false. It returns when ctx ends.
type PathSource func(ctx context.Context, q hw.PathQuery) (hw.Path, bool)

// KernelPathStats counts the kernel's path queries.
type KernelPathStats struct {
	Answered uint64
	// Declined counts the queries left to the SA. It always holds every reason:
	// unidirectional (IPoIB's own), qos (a QoS or traffic class other than zero),
	// unconfirmed (the source had no path), unsupported, malformed and busy.
	Declined map[string]uint64
}

// KernelPaths answers the kernel's path queries, such as those of rdma_cm, and so saves the SA a query for each.
//
// The kernel asks the SA itself about a query that is declined, and about all of them once nobody
// listens. It sends the queries of every network namespace to listeners in the initial one. If
// there are several listeners, such as ibacm, the first reply counts.
type KernelPaths struct {
	conn     kernelConn
	source   PathSource
	cancel   context.CancelFunc
	done     chan struct{}
	err      error // This is set before done is closed.
	answered atomic.Uint64
	declined counters
}

// A kernelConn is the part of a netlink.Conn that KernelPaths uses.
type kernelConn interface {
	Receive() ([]netlink.Message, error)
	Send(netlink.Message) (netlink.Message, error)
	SetReadDeadline(time.Time) error
	Close() error
}

// ListenKernelPaths answers from source until Close. Without CAP_NET_ADMIN, its
// error wraps os.ErrPermission.
func ListenKernelPaths(source PathSource) (*KernelPaths, error) {
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, fmt.Errorf("listening for the kernel's path queries: %w; load its RDMA core with `modprobe ib_core`", err)
	}
	if err != nil {
		return nil, fmt.Errorf("listening for the kernel's path queries: %w", err)
	}
	if err := joinIfAllowedToReply(conn); err != nil {
		_ = conn.Close()
		return nil, needsCapability(fmt.Errorf("listening for the kernel's path queries: %w", err), "CAP_NET_ADMIN")
	}
	// A smaller buffer only sends more of a burst to the SA.
	_ = conn.SetReadBuffer(receiveBuffer)
	return serveKernelPaths(conn, source), nil
}

// joinIfAllowedToReply subscribes to the kernel's queries, after sending a trial reply. Linux 6.12 lets
// any process listen. It would then hold each query for 2 s, waiting for a reply that it does not accept.
func joinIfAllowedToReply(conn *netlink.Conn) error {
	trial := refusalOf(netlink.Header{Type: lsResolvePath})
	trial.Header.Flags |= netlink.Acknowledge
	// Only EPERM counts. In another network namespace, which gets no queries, every reply is refused as invalid.
	if _, err := conn.Execute(trial); errors.Is(err, unix.EPERM) {
		return err
	}
	return conn.JoinGroup(lsGroup)
}

func serveKernelPaths(conn kernelConn, source PathSource) *KernelPaths {
	ctx, cancel := context.WithCancel(context.Background())
	k := &KernelPaths{
		conn:     conn,
		source:   source,
		cancel:   cancel,
		done:     make(chan struct{}),
		declined: newCounters(declineReasons...),
	}
	go k.serve(ctx)
	return k
}

// Close stops listening, and waits for the calls of the source to return.
func (k *KernelPaths) Close() error {
	k.cancel()
	<-k.done
	return nil
}

// Wait waits until the listening has ended. It returns the reason, or nil if Close was called.
func (k *KernelPaths) Wait() error {
	<-k.done
	return k.err
}

// Stats returns the counts so far.
func (k *KernelPaths) Stats() KernelPathStats {
	return KernelPathStats{Answered: k.answered.Load(), Declined: k.declined.snapshot()}
}

func (k *KernelPaths) serve(ctx context.Context) {
	defer close(k.done)
	defer k.conn.Close()
	// When ctx ends, only the reading stops. Open queries are still declined, so that the kernel need not wait for them.
	stop := context.AfterFunc(ctx, func() { _ = k.conn.SetReadDeadline(time.Now()) })
	defer stop()

	var lookups errgroup.Group
	lookups.SetLimit(maxKernelQueries)
	for ctx.Err() == nil {
		requests, err := k.conn.Receive()
		if errors.Is(err, unix.EPERM) {
			k.err = needsCapability(fmt.Errorf("the kernel refuses our replies: %w", err), "CAP_NET_ADMIN")
			break
		}
		if err != nil && ctx.Err() == nil {
			// The buffer overflowed. The kernel gives up on what was lost, and asks the SA.
			k.declined.count(declineBusy)
			time.Sleep(time.Millisecond)
		}
		for _, request := range requests {
			if request.Header.Type == lsResolvePath {
				k.handle(ctx, request, &lookups)
			}
		}
	}
	_ = lookups.Wait()
}

func (k *KernelPaths) handle(ctx context.Context, request netlink.Message, lookups *errgroup.Group) {
	q, why := parseKernelQuery(request.Data)
	if why != "" {
		k.decline(request.Header, why)
		return
	}
	started := lookups.TryGo(func() error {
		k.answer(ctx, request.Header, q)
		return nil
	})
	if !started {
		k.decline(request.Header, declineBusy)
	}
}

func (k *KernelPaths) answer(ctx context.Context, request netlink.Header, q kernelQuery) {
	ctx, cancel := context.WithTimeout(ctx, kernelPathDeadline)
	defer cancel()
	path, ok := k.source(ctx, q.PathQuery)
	if !ok || !q.isAnsweredBy(path) {
		k.decline(request, declineUnconfirmed)
		return
	}
	k.answered.Add(1)
	k.reply(answerTo(request, q, path))
}

func (k *KernelPaths) decline(request netlink.Header, why reason) {
	k.declined.count(why)
	k.reply(refusalOf(request))
}

// reply ignores a failure. The kernel then times out, and asks the SA.
func (k *KernelPaths) reply(m netlink.Message) { _, _ = k.conn.Send(m) }
