package ibarp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// MaxServices is the most services that a node publishes.
const MaxServices = wire.MaxServices

type publication struct {
	Service
	// iface is empty for a service on every interface.
	iface string
}

// Publish advertises a service until withdraw is called: on one interface, or on
// all if iface is empty. A QPN belongs to one port, so it needs an interface
// unless the host has only one.
func (e *Engine) Publish(iface string, s Service) (withdraw func(), err error) {
	e.lock()
	defer e.mu.Unlock()
	if iface == "" && s.QPN != 0 && len(e.local.links) == 1 {
		iface = e.local.links[0].Name
	}
	p := &publication{s, iface}
	if err := e.checkPublication(p); err != nil {
		return nil, fmt.Errorf("service %q: %w", s.Name, err)
	}
	e.local.services = append(e.local.services, p)
	e.describeSelf()
	return func() {
		e.lock()
		defer e.mu.Unlock()
		e.local.services = slices.DeleteFunc(e.local.services, func(other *publication) bool { return other == p })
		e.describeSelf()
	}, nil
}

func (e *Engine) checkPublication(p *publication) error {
	clashes := func(other *publication) bool {
		return other.Name == p.Name && (other.iface == p.iface || other.iface == "" || p.iface == "")
	}
	switch {
	case !(Service{Name: p.Name, Port: 1}).Valid():
		return errors.New("a name has up to 62 lower-case letters, digits, hyphens and underscores, and starts with a letter or digit")
	case !p.Valid():
		return errors.New("give either a port, or a QPN from 2 to 0xfffffe with its Q_Key")
	case p.iface == "" && p.QPN != 0:
		return errors.New("a QPN belongs to one port: name its interface")
	case p.iface != "" && !slices.ContainsFunc(e.local.links, func(l *link) bool { return l.Name == p.iface }):
		return fmt.Errorf("no IPoIB interface is named %q", p.iface)
	case slices.ContainsFunc(e.local.services, clashes):
		return errors.New("already published")
	case len(e.local.services) >= MaxServices:
		return fmt.Errorf("this node already publishes %d services, which is the limit", MaxServices)
	}
	return nil
}

func (h *local) servicesOn(l *link) (services []Service) {
	for _, p := range h.services {
		if p.iface == "" || p.iface == l.Name {
			services = append(services, p.Service)
		}
	}
	return services
}
