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
		check.look(service.Port)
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
	engine *Engine
	// listeners is nil if the engine has no such means.
	listeners hw.Listeners
	// published tells follow that there may be a port again.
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

// follow looks for listeners until the engine stops. It sleeps while no port is published.
func (c *listenerCheck) follow() {
	var poll <-chan time.Time
	var withheld []*self.Publication
	for {
		select {
		case <-c.engine.life.Done():
			return
		case <-c.published:
			if poll == nil {
				poll = time.After(timers.ListenerPoll)
			}
		case <-poll:
			c.mu.Lock()
			hasPorts := c.look()
			c.mu.Unlock()
			withheld = c.reportWithheld(withheld)
			poll = nil
			if hasPorts {
				poll = time.After(timers.ListenerPoll)
			}
		}
	}
}

// look tells the core who listens on the published ports, and on those that are about to be.
// It reports whether there is any such port. The caller holds the lock of the listenerCheck.
func (c *listenerCheck) look(newPorts ...uint16) bool {
	c.engine.mu.Lock()
	ports := append(c.engine.core.Self.ServicePorts(), newPorts...)
	ips := c.engine.core.Self.PrimaryIPs()
	c.engine.mu.Unlock()
	if len(ports) == 0 {
		return false
	}
	slices.Sort(ports)
	addrs, err := c.listeners.Listening(slices.Compact(ports), ips)

	c.engine.lock()
	defer c.engine.unlock()
	if err != nil && !c.isBlind {
		c.engine.reporter.log(slog.LevelInfo, "published ports are offered whether or not anything listens on them", slog.String("reason", err.Error()))
	}
	c.isBlind = err != nil
	c.engine.core.SetListeners(self.Listeners{AreKnown: err == nil, Addrs: addrs})
	return true
}

// reportWithheld logs how the services without a listener differ from those before, and returns them.
func (c *listenerCheck) reportWithheld(before []*self.Publication) []*self.Publication {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	withheld := c.engine.core.Self.Withheld()
	for _, p := range c.engine.core.Self.Services {
		was := slices.Contains(before, p)
		is := slices.Contains(withheld, p)
		attrs := []slog.Attr{slog.String("service", p.Name), slog.Int("port", int(p.Port))}
		if is && !was {
			c.engine.reporter.log(slog.LevelWarn, "a published service is not offered until something listens on its port", attrs...)
		}
		if was && !is {
			c.engine.reporter.log(slog.LevelInfo, "a published service is now offered", attrs...)
		}
	}
	return withheld
}
