package traps

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// renewal is how often a subscription is repeated, since an SM can restart without a sign.
	renewal = time.Minute
	// firstRetry is the pause after the SA has not answered. It doubles each time, up to renewal.
	firstRetry = time.Second
	// leaving bounds the wait for the SA when a subscription ends.
	leaving = time.Second
)

// A subscription keeps one port subscribed.
type subscription struct {
	subscriber *Subscriber
	port       hw.PortID
	status     atomic.Pointer[PortStatus]
	// smChanged tells run that the SM may have restarted.
	smChanged chan struct{}
	cancel    context.CancelFunc
	ended     chan struct{}

	// signs is nil until follow is called. Only follow uses it.
	signs *smSigns

	// Only run uses these. The listener is nil until the port's reports are ours.
	listener  hw.TrapListener
	hasWarned bool
}

// smSigns has the facts about an interface of which some change when the SM restarts.
type smSigns struct {
	smLID, lid      hw.LID
	reregistrations uint32
	carrier         bool
}

func startSubscription(ctx context.Context, subscriber *Subscriber, port hw.PortID) *subscription {
	s := &subscription{subscriber: subscriber, port: port, smChanged: make(chan struct{}, 1), ended: make(chan struct{})}
	s.status.Store(&PortStatus{Port: port})
	ctx, s.cancel = context.WithCancel(ctx)
	go s.run(ctx)
	return s
}

// follow takes the latest state of the port's interface.
func (s *subscription) follow(iface *hw.Interface) {
	port := &iface.Port
	signs := smSigns{smLID: port.SMLID, lid: port.LID, reregistrations: port.Reregistrations, carrier: iface.Carrier}
	if s.signs != nil && signs != *s.signs {
		signal(s.smChanged)
	}
	s.signs = &signs
}

func (s *subscription) run(ctx context.Context) {
	defer close(s.ended)
	defer s.leave(ctx)
	retry := firstRetry
	for {
		err := s.subscribe(ctx)
		if ctx.Err() != nil {
			return
		}
		s.noteOutcome(err)

		pause := renewal
		if isSilence(err) {
			pause = retry
			retry = min(2*retry, renewal)
		} else {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-s.smChanged:
			retry = firstRetry
		case <-time.After(pause):
		}
	}
}

func isSilence(err error) bool {
	return errors.Is(err, hw.ErrSASilent) && !errors.Is(err, hw.ErrSADeclined)
}

func (s *subscription) subscribe(ctx context.Context) error {
	if s.listener == nil {
		listener, err := s.subscriber.source.ListenForTraps(s.port, s.subscriber.engine.Report)
		if err != nil {
			return err
		}
		s.listener = listener
	}
	return s.listener.Subscribe(ctx)
}

// noteOutcome logs a lasting failure once. A silent SA is only a passing one, which the engine logs.
func (s *subscription) noteOutcome(err error) {
	s.status.Store(&PortStatus{Port: s.port, Subscribed: err == nil, Err: err})
	log := s.subscriber.log
	switch {
	case err == nil && s.hasWarned:
		s.hasWarned = false
		log.Info("the port now gets the SM's reports", "port", s.port)
	case err != nil && !isSilence(err) && !s.hasWarned:
		s.hasWarned = true
		log.Warn("traps: cannot subscribe to the SM's reports, and goes on without them", "port", s.port, "error", err)
	}
}

// leave ends the subscription. One that is left behind makes the SM log an error at each event.
func (s *subscription) leave(ctx context.Context) {
	if s.listener == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaving)
	defer cancel()
	_ = s.listener.Unsubscribe(ctx) // A port whose cable is out cannot do this.
	s.listener.Close()
}
