package self

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// A Publication is a service on one interface, or on all if Interface is empty.
type Publication struct {
	wire.Service
	Interface string
}

// Publish adds a service to the node's records.
func (n *Node) Publish(p *Publication) ([]Change, error) {
	if p.Interface == "" && p.QPN != 0 && len(n.Links) == 1 {
		p.Interface = n.Links[0].Name
	}
	clashes := func(other *Publication) bool {
		return other.Name == p.Name && (other.Interface == p.Interface || other.Interface == "" || p.Interface == "")
	}
	switch {
	case !wire.ValidService(p.Name):
		return nil, errors.New("a name has up to 62 lower-case letters, digits, hyphens and underscores, and starts with a letter or digit")
	case !p.Valid():
		return nil, errors.New("give either a port, or a QPN from 2 to 0xfffffe with its Q_Key")
	case p.Interface == "" && p.QPN != 0:
		return nil, errors.New("a QPN belongs to one port: name its interface")
	case p.Interface != "" && n.Links.find(func(l *Link) bool { return l.Name == p.Interface }) == nil:
		return nil, fmt.Errorf("no IPoIB interface is named %q", p.Interface)
	case slices.ContainsFunc(n.Services, clashes):
		return nil, errors.New("already published")
	case len(n.Services) >= wire.MaxServices:
		return nil, fmt.Errorf("this node already publishes %d services, which is the limit", wire.MaxServices)
	}
	n.Services = append(n.Services, p)
	return n.describe(), nil
}

// Withdraw takes a service out again.
func (n *Node) Withdraw(p *Publication) []Change {
	n.Services = slices.DeleteFunc(n.Services, func(other *Publication) bool { return other == p })
	return n.describe()
}

func (n *Node) servicesOn(l *Link) (services []wire.Service) {
	for _, p := range n.Services {
		if p.Interface == "" || p.Interface == l.Name {
			services = append(services, p.Service)
		}
	}
	return services
}
