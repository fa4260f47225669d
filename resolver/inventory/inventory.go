package inventory

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Host is all that the files say of one machine. It must not be changed.
type Host struct {
	// Name is the first name that the files give it, if any.
	Name string
	// IPs holds every address, whether or not its endpoint is known.
	IPs []netip.Addr
	// Ports holds the GUIDs of the endpoints' ports, lowest first.
	Ports     []hw.GUID
	Endpoints []Endpoint
}

// GUID returns the lowest port GUID, or zero if no port is known.
func (h *Host) GUID() hw.GUID {
	if len(h.Ports) == 0 {
		return 0
	}
	return h.Ports[0]
}

// An Endpoint is a port, or one IPoIB interface on it. All but the GID may be unknown, and then zero.
type Endpoint struct {
	GID  hw.GID
	QPN  hw.QPN
	LID  hw.LID
	PKey hw.PKey
	Rate hw.Rate
	IPs  []netip.Addr
}

// An Inventory is the joined contents of the files at one moment. It never
// changes, and its zero value is empty. Its lookups return nil for an unknown
// host, and the same pointer for one host however it is found.
type Inventory struct {
	hosts  []*Host // by hostID; hosts that were merged share an entry
	byName map[string]claim
	byIP   map[ipKey]claim
	byPort map[hw.GUID]claim
}

// A claim ties a name, an IP or a port to a host.
type claim struct {
	host hostID
	file fileID // the first that said so
}

type (
	hostID int32
	fileID int32
)

// An ipKey is smaller than a netip.Addr, and holds no pointer for the collector to follow.
type ipKey [16]byte

// ByName finds a host by any of its names, in lower case.
func (inv *Inventory) ByName(name string) *Host {
	c, ok := inv.byName[name]
	return inv.host(c, ok)
}

// ByIP finds a host by any of its addresses.
func (inv *Inventory) ByIP(ip netip.Addr) *Host {
	c, ok := inv.byIP[ip.As16()]
	return inv.host(c, ok)
}

// ByPort finds a host by any of its port GUIDs.
func (inv *Inventory) ByPort(port hw.GUID) *Host {
	c, ok := inv.byPort[port]
	return inv.host(c, ok)
}

func (inv *Inventory) host(c claim, ok bool) *Host {
	if !ok {
		return nil
	}
	return inv.hosts[c.host]
}
