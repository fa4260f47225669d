package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/ibarp/traps"
	"github.com/ibarp/coredns-ibarp/internal/socketfile"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/history"
)

const (
	// Watchers and services hold their connections, and so have lower limits of
	// their own that leave room for an operator.
	maxClients  = 256
	maxWatchers = 32

	acceptRetry = 100 * time.Millisecond
)

// A Backend is what a Server answers from.
type Backend struct {
	// Engine is nil for a server that uses no interfaces.
	Engine *ibarp.Engine
	// History records the engine's observations. It is nil if Engine is.
	History *history.Recorder
	// Simulator makes faults. It is nil unless the fabric is simulated.
	Simulator Simulator
	// Resolver gives names to legacy hosts. It may be nil.
	Resolver *resolver.Resolver

	// Zone is the server's main zone. A target may be a full name in that, or in one of OtherZones.
	Zone       string
	OtherZones []string

	// The rest is only passed on to clients.
	Version     string
	DNS         string // an address at which Zone is served
	Simulated   bool
	KernelPaths bool
	Takeover    *takeover.Keeper   // may be nil
	KernelARP   *neighbours.Mender // nil without the option
	Traps       *traps.Subscriber  // nil without the option
	// Unmatched returns the lines of the Corefile that match no interface. It may be nil.
	Unmatched func() []api.Unmatched
}

// A Server serves one control socket. Its methods may be called from many goroutines.
type Server struct {
	log      *slog.Logger
	started  time.Time
	clients  *semaphore.Weighted
	watchers *semaphore.Weighted
	warnings rate.Sometimes

	running sync.WaitGroup
	close   func() error
	// acceptFrom takes a listener's clients until it is closed.
	acceptFrom func(net.Listener)

	mu sync.Mutex
	// listener is nil after Close.
	listener net.Listener
	backend  Backend
	// engineReplaced is closed, and made anew, when backend gets another engine.
	engineReplaced chan struct{}
}

// Listen makes a socket at path, for its owner and group only, and serves it
// until Close. It replaces the socket of a dead server, but no other file.
// Until the first call to Use, it tells clients to try again. A nil log discards messages.
func Listen(path string, log *slog.Logger) (*Server, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, fmt.Errorf("control socket %s: %w", path, err)
	}
	return serve(listener, log), nil
}

func serve(listener net.Listener, log *slog.Logger) *Server {
	s := &Server{
		log:            cmp.Or(log, slog.New(slog.DiscardHandler)),
		started:        time.Now(),
		clients:        semaphore.NewWeighted(maxClients),
		watchers:       semaphore.NewWeighted(maxWatchers),
		warnings:       rate.Sometimes{Interval: time.Minute},
		listener:       listener,
		engineReplaced: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.close = sync.OnceValue(func() error {
		cancel()
		defer s.running.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		last := s.listener
		s.listener = nil
		return last.Close()
	})
	s.acceptFrom = func(l net.Listener) { s.running.Go(func() { s.accept(ctx, l) }) }
	s.acceptFrom(listener)
	return s
}

// Use sets what the server answers from. Clients stay connected, and their
// services and watches move to the new engine if it is another. If the
// socket's file has been lost, Use makes it again, or logs why it cannot.
func (s *Server) Use(b Backend) {
	if err := s.restoreSocket(); err != nil {
		s.log.Warn("the control socket is gone, and cannot be made again", "error", err)
	}
	b.Resolver = cmp.Or(b.Resolver, resolver.New(resolver.Config{Engine: b.Engine}))
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.Engine != s.backend.Engine {
		close(s.engineReplaced)
		s.engineReplaced = make(chan struct{})
	}
	s.backend = b
}

func (s *Server) restoreSocket() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost, ok := s.listener.(*socketfile.Listener)
	if !ok || lost.InPlace() {
		return nil
	}
	listener, err := listen(lost.Path)
	if err != nil {
		return fmt.Errorf("%s: %w", lost.Path, err)
	}
	s.listener = listener
	s.acceptFrom(listener)
	_ = lost.Close() // Its clients stay connected.
	return nil
}

// Close hangs up on all clients, withdraws their services and removes the
// socket. No goroutine is left when it returns.
func (s *Server) Close() error { return s.close() }

func (s *Server) current() (b Backend, engineReplaced <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backend, s.engineReplaced
}

func (s *Server) accept(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // The process has most likely run out of descriptors, which may pass.
			s.warn(err)
			time.Sleep(acceptRetry)
		default:
			s.admit(ctx, &client{conn: conn})
		}
	}
}

// admit serves a client on a goroutine of its own, or turns it away if there are too many.
func (s *Server) admit(ctx context.Context, c *client) {
	if hasRoom := s.clients.TryAcquire(1); !hasRoom {
		err := api.Errorf(api.TryAgain, "the control socket already has %d clients, which is its limit", maxClients)
		s.warn(err)
		c.finish(err) // One line fits a new socket's buffer, so this cannot block.
		return
	}
	s.running.Go(func() {
		defer s.clients.Release(1)
		s.converse(ctx, c)
	})
}

func (s *Server) warn(err error) {
	s.warnings.Do(func() { s.log.Warn("cannot take a client of the control socket", "error", err) })
}

func (s *Server) converse(ctx context.Context, c *client) {
	stopWatching := context.AfterFunc(ctx, c.hangUp)
	defer stopWatching()
	req, err := c.receive()
	if err == nil {
		err = s.answer(ctx, c, req)
	}
	if ctx.Err() != nil {
		c.hangUp() // An answer that was cut short must not end in Done.
	}
	c.finish(err)
}

func (s *Server) answer(ctx context.Context, c *client, req api.Request) error {
	b, _ := s.current()
	if b.Resolver == nil {
		return errStarting // Use has yet to be called, since it always sets a resolver.
	}
	switch req.Op {
	case api.OpStatus:
		return c.send(api.Reply{Status: b.status(time.Since(s.started))})
	case api.OpCache:
		return b.cache(ctx, c, req.Target)
	case api.OpFlush:
		return b.flush(ctx, c, req.Target)
	case api.OpVerify:
		return b.verify(ctx, c, req.Target)
	case api.OpProbe:
		return b.probe(ctx, c)
	case api.OpHistory:
		return b.history(ctx, c, req)
	case api.OpPorts:
		return b.ports(ctx, c)
	case api.OpCables:
		return b.cables(c)
	case api.OpHosts:
		return b.hosts(c)
	case api.OpPools:
		return b.pools(c)
	case api.OpSim:
		return b.simulate(req.Fault)
	case api.OpWatch:
		return s.watch(ctx, c)
	case api.OpPublish:
		return s.publish(ctx, c, req.Interface, query.Service(req.Service))
	}
	return api.Errorf(api.BadRequest, "this server knows no operation %.40q", req.Op)
}

var errStarting = api.Errorf(api.TryAgain, "the server is still starting")

var errNoEngine = api.Errorf(api.BadRequest, `the server runs with "interfaces none": it has no cache, and no part in the fabric`)
