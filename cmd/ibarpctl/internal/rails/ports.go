// Package rails lays hosts' ports beside ours, and finds those that are dead,
// missing, slow or miscabled. It does no I/O.
package rails

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A Subnet tells apart those of our ports that do not reach each other. Zero is none.
type Subnet int

// A Port is one port, whatever the number of its interfaces.
type Port struct {
	// ID is zero on a legacy host.
	ID   hw.PortID
	GID  hw.GID
	Rate hw.Rate
	Live bool
	// Subnet is zero for a live port if the SA could not be asked.
	Subnet Subnet
	// hasLinked is set if it is known to have had a LID, and so a cable.
	hasLinked, dead bool
	// ip stands for a legacy port that has never answered for it.
	ip         netip.Addr
	interfaces []string
}

// Interface returns the name of one of our port's interfaces.
func (p *Port) Interface() string { return p.interfaces[0] }

// Ports are those of one host, in the order of their names.
type Ports []*Port

func merge(records []record.Port) (ports Ports) {
	for _, r := range records {
		i := slices.IndexFunc(ports, func(p *Port) bool { return p.GID.GUID() == r.GID.GUID() && p.ip == r.IP })
		if i < 0 {
			i, ports = len(ports), append(ports, &Port{GID: r.GID, ip: r.IP, dead: true})
		}
		p := ports[i]
		if r.Device != "" {
			p.ID = hw.PortID{Device: r.Device, Number: r.Number}
		}
		p.Rate, p.Live, p.hasLinked = max(p.Rate, r.Rate), p.Live || !r.Lost, p.hasLinked || r.LID.IsUnicast()
		if p.dead = p.dead && r.Dead; r.Lost {
			p.interfaces = append(p.interfaces, r.Via)
		} else {
			p.interfaces = slices.Insert(p.interfaces, 0, r.Via)
		}
	}
	slices.SortFunc(ports, func(a, b *Port) int {
		// mlx5_10 comes after mlx5_9.
		return cmp.Or(cmp.Compare(len(a.ID.Device), len(b.ID.Device)), strings.Compare(a.ID.Device, b.ID.Device),
			cmp.Compare(a.ID.Number, b.ID.Number), cmp.Compare(a.GID.GUID(), b.GID.GUID()))
	})
	return ports
}

// Ours reads this host's ports. reachedBy returns those of them that one reaches.
func Ours(records []record.Port, reachedBy func(*Port) ([]record.Port, error)) (Ports, error) {
	ours := merge(records)
	for i, p := range ours {
		if !p.Live || p.Subnet != 0 {
			continue
		}
		p.Subnet = Subnet(i + 1)
		if !slices.ContainsFunc(ours, func(other *Port) bool { return other.Live && other.Subnet == 0 }) {
			break
		}
		reached, err := reachedBy(p)
		if err != nil {
			return nil, err
		}
		for _, other := range ours {
			if other.Live && other.Subnet == 0 && slices.ContainsFunc(reached, func(r record.Port) bool { return r.GID == other.GID && !r.Lost }) {
				other.Subnet = p.Subnet
			}
		}
	}
	return ours, nil
}

// Theirs reads a peer's ports, and puts each on the subnet of the one of ours that reaches it.
func Theirs(ours Ports, records []record.Port) Ports {
	theirs := merge(records)
	for _, p := range theirs {
		if via := ours.find(func(own *Port) bool { return slices.Contains(own.interfaces, p.Interface()) }); via != nil && p.Live {
			p.Subnet = via.Subnet
		}
	}
	return theirs
}

// ReachedBy reports whether one of our ports is known to reach any of these.
func (ports Ports) ReachedBy(own *Port) bool {
	return own.Live && ports.find(func(p *Port) bool { return p.Subnet == own.Subnet }) != nil
}

// AnyLive reports whether any of the ports lives, and is not known to be out of reach.
func (ports Ports) AnyLive() bool { return ports.find(func(p *Port) bool { return p.Live }) != nil }

func (ports Ports) find(match func(*Port) bool) *Port {
	if i := slices.IndexFunc(ports, match); i >= 0 {
		return ports[i]
	}
	return nil
}

func (ports Ports) named(id hw.PortID) *Port {
	return ports.find(func(p *Port) bool { return p.ID == id && id != hw.PortID{} })
}

// model is the same for hosts that are built alike.
func (ports Ports) model() string {
	var names []string
	for _, p := range ports {
		names = append(names, p.ID.String())
	}
	return strings.Join(names, " ")
}

func (ports Ports) fastest() (rate hw.Rate) {
	for _, p := range ports {
		if p.Live {
			rate = max(rate, p.Rate)
		}
	}
	return rate
}
