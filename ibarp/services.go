package ibarp

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Publish advertises a service until withdraw is called. It does so on one interface, or on
// all if iface is empty. A QPN belongs to one port, so it needs an interface
// unless the host has only one. After Run has ended, the error is query.ErrStopped.
//
// With Config.Listeners, a service with a port is advertised only while and where something listens on it.
func (e *Engine) Publish(iface string, service query.Service) (withdraw func(), err error) {
	// The first look comes before the service, so that peers never hear of it in error.
	check := &e.listenerCheck
	check.mu.Lock()
	defer check.mu.Unlock()
	if check.listeners != nil && service.Port != 0 {
		e.lookForListeners(service.Port)
		check.wake()
	}

	e.lock()
	defer e.unlock()
	if e.stopped {
		return nil, query.ErrStopped
	}
	publication := &self.Publication{Service: service, Interface: iface}
	if err := e.core.Publish(publication); err != nil {
		return nil, fmt.Errorf("service %q: %w", service.Name, err)
	}
	withdraw = func() {
		e.lock()
		defer e.unlock()
		e.core.Withdraw(publication)
	}
	return withdraw, nil
}

// A listenerCheck is the engine's means to see whether anything listens on the published ports.
type listenerCheck struct {
	// listeners is nil if the engine has no such means.
	listeners hw.Listeners
	// published tells followListeners that there may be a port again.
	published chan struct{}
	// mu is held for each look, and is taken before the engine's lock.
	mu sync.Mutex
	// isBlind is set if the last look failed.
	isBlind bool
}

func (c *listenerCheck) wake() {
	select {
	case c.published <- struct{}{}:
	default:
	}
}

// followListeners looks for listeners until the engine stops. It sleeps while no port is published.
func (e *Engine) followListeners() {
	check := &e.listenerCheck
	var poll <-chan time.Time
	var withheld []*self.Publication
	for {
		select {
		case <-e.life.Done():
			return
		case <-check.published:
			if poll == nil {
				poll = time.After(timers.ListenerPoll)
			}
		case <-poll:
			check.mu.Lock()
			hasPorts := e.lookForListeners()
			check.mu.Unlock()
			withheld = e.reportWithheld(withheld)
			poll = nil
			if hasPorts {
				poll = time.After(timers.ListenerPoll)
			}
		}
	}
}

// lookForListeners tells the core who listens on the published ports, and on those that are about to be.
// It reports whether there is any such port. The caller holds the lock of the listenerCheck.
func (e *Engine) lookForListeners(newPorts ...uint16) bool {
	e.mu.Lock()
	ports := append(e.core.Self.ServicePorts(), newPorts...)
	ips := e.core.Self.PrimaryIPs()
	e.mu.Unlock()
	if len(ports) == 0 {
		return false
	}
	slices.Sort(ports)
	check := &e.listenerCheck
	addrs, err := check.listeners.Listening(slices.Compact(ports), ips)

	e.lock()
	defer e.unlock()
	if err != nil && !check.isBlind {
		e.reporter.log(slog.LevelInfo, "published ports are offered whether or not anything listens on them", slog.String("reason", err.Error()))
	}
	check.isBlind = err != nil
	e.core.SetListeners(self.Listeners{AreKnown: err == nil, Addrs: addrs})
	return true
}

// reportWithheld logs how the services without a listener differ from those before, and returns them.
func (e *Engine) reportWithheld(before []*self.Publication) []*self.Publication {
	e.mu.Lock()
	defer e.mu.Unlock()
	withheld := e.core.Self.Withheld()
	for _, p := range e.core.Self.Services {
		was := slices.Contains(before, p)
		is := slices.Contains(withheld, p)
		attrs := []slog.Attr{slog.String("service", p.Name), slog.Int("port", int(p.Port))}
		if is && !was {
			e.reporter.log(slog.LevelWarn, "a published service is not offered until something listens on its port", attrs...)
		}
		if was && !is {
			e.reporter.log(slog.LevelInfo, "a published service is now offered", attrs...)
		}
	}
	return withheld
}
