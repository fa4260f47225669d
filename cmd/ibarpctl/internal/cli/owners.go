package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/explain"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// linkLocalBit is the bit that IPoIB sets in a port's GUID to make the end of its link-local IPv6 address.
const linkLocalBit hw.GUID = 0x02 << 56

// An ownerFinder finds the ports that the IDs in a log stand for. Many goroutines use it at once.
type ownerFinder struct {
	dns dnsClient

	mu sync.Mutex
	// failure is the first error that may have cost a note.
	failure error
}

func (f *ownerFinder) find(ctx context.Context, id explain.ID) []record.Port {
	switch {
	case id.Port != 0:
		return f.farEnds(ctx, id)
	case id.LID != 0:
		return f.holdersOf(ctx, id.LID)
	case id.IP.IsValid():
		return f.hostOfIP(ctx, id.IP)
	}
	ports := f.ownerOfGUID(ctx, id.GUID)
	if len(ports) == 0 && id.MayBeIPv6 && id.GUID&linkLocalBit != 0 {
		return f.ownerOfGUID(ctx, id.GUID&^linkLocalBit)
	}
	return ports
}

// portsOf returns a target's port records. After a failure it returns none, and remembers the failure.
func (f *ownerFinder) portsOf(ctx context.Context, t query.Target) []record.Port {
	name := query.Reference{Target: t}.DNSName(f.dns.zone)
	ports, err := f.dns.server.Ports(ctx, name)
	if err != nil && api.CodeOf(err) != api.NotFound {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.failure == nil {
			f.failure = fmt.Errorf("some notes may be missing: %s: %w", name, err)
		}
	}
	return ports
}

// holdersOf returns the ports that have a LID. For a host that is not in the cache, the server has only
// the SA's description of the adapter, which may not name the host. Asking for the port makes the host itself answer.
func (f *ownerFinder) holdersOf(ctx context.Context, lid hw.LID) []record.Port {
	holders := f.portsOf(ctx, query.Target{LID: lid})
	for i, holder := range holders {
		guid := holder.GID.GUID()
		if holder.Device != "" || holder.Type != "" || holder.Lost || guid == 0 {
			continue
		}
		described, found := withGUID(f.portsOf(ctx, query.Target{GUID: guid}), guid)
		if found && described.Device != "" && described.Node != "" {
			described.Partial = holder.Partial
			holders[i] = described
		}
	}
	return holders
}

func (f *ownerFinder) firstFailure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// hostOfIP returns one record that names a host and no port. An IP in a log is usually that of a
// socket, and says nothing about the port over which RDMA has failed.
func (f *ownerFinder) hostOfIP(ctx context.Context, ip netip.Addr) []record.Port {
	var ports []record.Port
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		guid := hw.GID(ip.As16()).GUID()
		ports = f.ownerOfGUID(ctx, guid&^linkLocalBit)
		if len(ports) == 0 && guid&linkLocalBit != 0 {
			ports = f.ownerOfGUID(ctx, guid) // A virtual function's GUID can have that bit itself.
		}
	} else {
		ports = f.portsOf(ctx, query.Target{IP: ip})
	}
	if len(ports) == 0 {
		return nil
	}
	return []record.Port{{Type: ports[0].Type, Node: ports[0].Node, IP: ip}}
}

// ownerOfGUID returns one record, or none if nobody is known to have the GUID.
func (f *ownerFinder) ownerOfGUID(ctx context.Context, guid hw.GUID) []record.Port {
	ports := f.portsOf(ctx, query.Target{GUID: guid})
	if len(ports) == 0 {
		return nil
	}
	if port, found := withGUID(ports, guid); found {
		return []record.Port{f.withName(ctx, port)}
	}
	// The GUID is that of a whole node or adapter, or of a port that only a file still has.
	return []record.Port{{Node: ports[0].Node, GID: hw.NewGID(ports[0].GID.Prefix(), guid)}}
}

// withGUID finds the port that has a GUID. All ports of a switch have the
// switch's GUID, so for a switch it finds the record of the switch itself.
func withGUID(ports []record.Port, guid hw.GUID) (record.Port, bool) {
	i := slices.IndexFunc(ports, func(p record.Port) bool {
		isCableOfSwitch := p.Type != "" && p.Number != 0
		return p.GID.GUID() == guid && !isCableOfSwitch
	})
	if i < 0 {
		return record.Port{}, false
	}
	return ports[i], true
}

// withName asks for a nameless port by its LID. The server then asks the SA, which has the node's description.
func (f *ownerFinder) withName(ctx context.Context, port record.Port) record.Port {
	if port.Node != "" || port.LID == 0 {
		return port
	}
	holders := f.portsOf(ctx, query.Target{LID: port.LID})
	described, found := withGUID(holders, port.GID.GUID())
	if !found {
		return port
	}
	described.Partial = false // Another port may have the LID, but none has the GUID.
	return described
}

// farEnds returns what is cabled to the numbered port of each switch that has an ID.
func (f *ownerFinder) farEnds(ctx context.Context, id explain.ID) []record.Port {
	switches := []hw.GUID{id.GUID}
	if id.LID != 0 {
		switches = nil
		for _, holder := range f.portsOf(ctx, query.Target{LID: id.LID}) {
			if holder.Type == record.Switch {
				switches = append(switches, holder.GID.GUID())
			}
		}
	}
	var ends []record.Port
	for _, guid := range switches {
		for _, port := range f.portsOf(ctx, query.Target{GUID: guid}) {
			if port.Type == record.Switch && port.Number == id.Port && port.Peer != 0 {
				ends = append(ends, f.farEnd(ctx, port))
			}
		}
	}
	return ends
}

// farEnd describes the other end of a switch port's cable.
func (f *ownerFinder) farEnd(ctx context.Context, near record.Port) record.Port {
	owners := f.ownerOfGUID(ctx, near.Peer)
	if len(owners) == 0 {
		return record.Port{Node: near.PeerNode, GID: hw.NewGID(hw.DefaultPrefix, near.Peer)}
	}
	far := owners[0]
	if far.Type == record.Switch {
		far.Number = near.PeerNumber
	}
	return far
}
