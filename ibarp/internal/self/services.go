package self

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A Publication is a service on one interface, or on all if Interface is empty.
type Publication struct {
	query.Service
	Interface string
}

func (p *Publication) isOn(name string) bool { return p.Interface == "" || p.Interface == name }

// clashesWith reports whether both would put one service on one interface.
func (p *Publication) clashesWith(other *Publication) bool {
	return p.Name == other.Name && (p.isOn(other.Interface) || other.isOn(p.Interface))
}

// Publish adds a service to the node's records.
func (n *Node) Publish(p *Publication) ([]Change, error) {
	if p.Interface == "" && p.QPN != 0 && len(n.Links) == 1 {
		p.Interface = n.Links[0].Name
	}
	if err := n.checkPublication(p); err != nil {
		return nil, err
	}
	n.Services = append(n.Services, p)
	return n.commit(), nil
}

func (n *Node) checkPublication(p *Publication) error {
	interfaceExists := n.Links.Any(func(l *Link) bool { return l.Name == p.Interface })
	switch {
	case !query.ValidService(p.Name):
		return errors.New("a name has up to 62 lower-case letters, digits, hyphens and underscores, and starts with a letter or digit")
	case !p.Valid():
		return errors.New("give either a port, or a QPN from 2 to 0xfffffe with its Q_Key")
	case p.Interface == "" && p.QPN != 0:
		return errors.New("a QPN belongs to one port: name its interface")
	case p.Interface != "" && !interfaceExists:
		return fmt.Errorf("no IPoIB interface is named %q", p.Interface)
	case slices.ContainsFunc(n.Services, p.clashesWith):
		return errors.New("already published")
	case len(n.Services) >= query.MaxServices:
		return fmt.Errorf("this node already publishes %d services, which is the limit", query.MaxServices)
	}
	return nil
}

// Withdraw takes a service out of the node's records.
func (n *Node) Withdraw(p *Publication) []Change {
	n.Services = slices.DeleteFunc(n.Services, func(other *Publication) bool { return other == p })
	return n.commit()
}

func (n *Node) servicesOn(l *Link) []query.Service {
	var services []query.Service
	for _, p := range n.Services {
		if n.offers(p, l) {
			services = append(services, p.Service)
		}
	}
	return services
}
