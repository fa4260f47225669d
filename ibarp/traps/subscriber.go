// Package traps subscribes a host to the subnet manager's reports of ports that come and go, and gives them to the engine.
//
// A host that loses power announces nothing, but the SM knows of it at once. Each subscribed
// port costs the SM a datagram for each event, so a host subscribes from one port on each subnet.
package traps

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// A Subscriber keeps a host's subscriptions. Its methods may be called from many goroutines.
type Subscriber struct {
	source hw.TrapSource
	engine *ibarp.Engine
	log    *slog.Logger
	isOn   atomic.Bool
	// toggled tells Run that isOn has changed.
	toggled chan struct{}

	// mu guards ports. Only Run changes it.
	mu    sync.Mutex
	ports map[hw.PortID]*subscription
}

// A PortStatus says how one port's subscription stands.
type PortStatus struct {
	Port       hw.PortID
	Subscribed bool
	// Err says why the last try has failed, if it has.
	Err error
}

// NewSubscriber returns a Subscriber that is idle until Run, and is turned off.
func NewSubscriber(source hw.TrapSource, engine *ibarp.Engine, log *slog.Logger) *Subscriber {
	return &Subscriber{source: source, engine: engine, log: log, toggled: make(chan struct{}, 1), ports: map[hw.PortID]*subscription{}}
}

// Set turns the subscriptions on or off.
func (s *Subscriber) Set(on bool) {
	s.isOn.Store(on)
	signal(s.toggled)
}

// IsOn reports whether the subscriptions are turned on.
func (s *Subscriber) IsOn() bool { return s.isOn.Load() }

// Status describes the ports that are meant to be subscribed, in the order of their names.
func (s *Subscriber) Status() []PortStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []PortStatus
	for _, sub := range s.ports {
		all = append(all, *sub.status.Load())
	}
	slices.SortFunc(all, func(a, b PortStatus) int { return strings.Compare(a.Port.String(), b.Port.String()) })
	return all
}

// Run follows the engine's interfaces until ctx ends, and then ends the subscriptions. Call it once.
func (s *Subscriber) Run(ctx context.Context) {
	defer s.keepOnly(nil)
	for {
		links := s.engine.Links()
		var wanted []hw.Interface
		if s.isOn.Load() {
			wanted = links.OneOnEachSubnet()
		}
		for _, iface := range wanted {
			s.subscriptionOf(ctx, iface.Port.ID).follow(&iface)
		}
		s.keepOnly(wanted)

		select {
		case <-ctx.Done():
			return
		case <-links.Replaced():
		case <-s.toggled:
		}
	}
}

// subscriptionOf returns a port's subscription, and starts one if there is none.
func (s *Subscriber) subscriptionOf(ctx context.Context, port hw.PortID) *subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[port] == nil {
		s.ports[port] = startSubscription(ctx, s, port)
	}
	return s.ports[port]
}

// keepOnly ends the subscriptions of all other ports, and waits for that.
func (s *Subscriber) keepOnly(wanted []hw.Interface) {
	var ending []*subscription
	s.mu.Lock()
	for port, sub := range s.ports {
		if !slices.ContainsFunc(wanted, func(i hw.Interface) bool { return i.Port.ID == port }) {
			sub.cancel()
			ending = append(ending, sub)
			delete(s.ports, port)
		}
	}
	s.mu.Unlock()
	for _, sub := range ending {
		<-sub.ended
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
