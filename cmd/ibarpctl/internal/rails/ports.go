// Package rails compares the ports of a job's hosts with this host's own, which it
// calls ours. [Job] finds the ports that are dead, missing, slow or miscabled, and
// [Choose] picks the ports that the job should use. The package does no I/O.
package rails

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A Subnet identifies an InfiniBand subnet by the first of our ports that is in it.
// It is that port's position among our ports, from 1. Zero is an unknown subnet.
type Subnet int

// A Port is one port, however many interfaces it has.
type Port struct {
	// ID is zero on a legacy host, which does not tell the names of its ports.
	ID   hw.PortID
	GID  hw.GID
	Rate hw.Rate
	// Live is set if the port is up, and is not known to be out of our reach.
	Live bool
	// Subnet is zero for a live port if the SA could not be asked.
	Subnet Subnet

	// knownDown is set if the port is down, and not merely out of reach.
	knownDown bool
	// hadCable is set if the port is known to have had a LID.
	hadCable bool
	// unansweredIP is set for a legacy port that is known only by an IP for which it has never answered.
	unansweredIP netip.Addr
	// interfaces has the local interfaces of the port's records. Those of live records come first.
	interfaces []string
}

// Interface returns a local interface. For one of our ports it is on that port, and
// for a peer's port it is one that reaches the port.
func (p *Port) Interface() string { return p.interfaces[0] }

func (p *Port) isLegacy() bool { return p.ID == hw.PortID{} }

func (p *Port) name() string {
	if p.isLegacy() {
		return "legacy"
	}
	return p.ID.String()
}

// addRecord takes in the record of one of the port's interfaces.
func (p *Port) addRecord(r record.Port) {
	if r.Device != "" {
		p.ID = hw.PortID{Device: r.Device, Number: r.Number}
	}
	p.Rate = max(p.Rate, r.Rate)
	p.hadCable = p.hadCable || r.LID.IsUnicast()
	p.knownDown = p.knownDown && r.Dead
	if r.Lost {
		p.interfaces = append(p.interfaces, r.Via)
	} else {
		p.Live = true
		p.interfaces = slices.Insert(p.interfaces, 0, r.Via)
	}
}

// Ports are the ports of one host, in the order of their names.
type Ports []*Port

// portsOf makes one Port of all the records about it.
func portsOf(records []record.Port) Ports {
	var ports Ports
	for _, r := range records {
		p := ports.find(func(p *Port) bool { return p.GID.GUID() == r.GID.GUID() && p.unansweredIP == r.IP })
		if p == nil {
			p = &Port{GID: r.GID, unansweredIP: r.IP, knownDown: true}
			ports = append(ports, p)
		}
		p.addRecord(r)
	}
	slices.SortFunc(ports, func(a, b *Port) int {
		return cmp.Or(
			cmp.Compare(len(a.ID.Device), len(b.ID.Device)), // This puts mlx5_10 after mlx5_9.
			strings.Compare(a.ID.Device, b.ID.Device),
			cmp.Compare(a.ID.Number, b.ID.Number),
			cmp.Compare(a.GID.GUID(), b.GID.GUID()),
		)
	})
	return ports
}

// Ours reads this host's ports, and finds which of them share a subnet. The function
// reachedBy returns the records of those of our ports that a given one reaches.
func Ours(records []record.Port, reachedBy func(*Port) ([]record.Port, error)) (Ports, error) {
	ours := portsOf(records)
	lacksSubnet := func(p *Port) bool { return p.Live && p.Subnet == 0 }
	for i, p := range ours {
		if !lacksSubnet(p) {
			continue
		}
		p.Subnet = Subnet(i + 1)
		if !slices.ContainsFunc(ours, lacksSubnet) {
			break
		}
		reached, err := reachedBy(p)
		if err != nil {
			return nil, err
		}
		for _, r := range reached {
			other := ours.find(func(other *Port) bool { return other.GID == r.GID })
			if other != nil && !r.Lost && lacksSubnet(other) {
				other.Subnet = p.Subnet
			}
		}
	}
	return ours, nil
}

// Theirs reads a peer's ports. It puts each live one in the subnet of the port of ours that reaches it.
func Theirs(ours Ports, records []record.Port) Ports {
	theirs := portsOf(records)
	for _, p := range theirs {
		via := ours.find(func(own *Port) bool { return slices.Contains(own.interfaces, p.Interface()) })
		if via != nil && p.Live {
			p.Subnet = via.Subnet
		}
	}
	return theirs
}

// AnyLive reports whether any of the ports is live.
func (ports Ports) AnyLive() bool {
	return slices.ContainsFunc(ports, func(p *Port) bool { return p.Live })
}

// IDs returns the names of the ports. It returns none for a legacy host.
func (ports Ports) IDs() []hw.PortID {
	var ids []hw.PortID
	for _, p := range ports {
		if !p.isLegacy() {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

func (ports Ports) find(match func(*Port) bool) *Port {
	if i := slices.IndexFunc(ports, match); i >= 0 {
		return ports[i]
	}
	return nil
}

func (ports Ports) filter(keep func(*Port) bool) Ports {
	var kept Ports
	for _, p := range ports {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

// named returns the port that has a name, or nil.
func (ports Ports) named(id hw.PortID) *Port {
	return ports.find(func(p *Port) bool { return !p.isLegacy() && p.ID == id })
}

// in returns the live ports in a subnet.
func (ports Ports) in(subnet Subnet) Ports {
	return ports.filter(func(p *Port) bool { return p.Live && p.Subnet == subnet })
}

// model returns a text that is the same for hosts whose ports have the same names.
func (ports Ports) model() string {
	var names []string
	for _, p := range ports {
		names = append(names, p.ID.String())
	}
	return strings.Join(names, " ")
}

// fastest returns the highest rate of a live port.
func (ports Ports) fastest() hw.Rate {
	var rate hw.Rate
	for _, p := range ports {
		if p.Live {
			rate = max(rate, p.Rate)
		}
	}
	return rate
}
