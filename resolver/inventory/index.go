package inventory

import (
	"iter"
	"net/netip"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An index holds which lines give which names to which addresses. Its lists are
// threaded through three slices, since a load is mostly the cost of allocating.
type index struct {
	paths     []string // by fileID
	names     []name
	addresses []address
	mentions  []mention

	byName map[string]nameID
	byIP   map[ipKey]addressID
	byPort map[hw.GUID]addressID
}

// Zero is no name, address, mention or host.
type (
	nameID    int32
	addressID int32
	mentionID int32
	hostID    int32
	fileID    int32
)

// An ipKey is smaller than a netip.Addr, and holds no pointer for the collector to follow.
type ipKey [16]byte

type place struct {
	file fileID
	line int32
}

// A name is one label. It has no mention if it is only the stem of others.
type name struct {
	text        string
	first, last mentionID
	// stem is node02 for node02-ib0, and otherwise the name itself.
	stem nameID
	// nextVariant leads from a stem through the names that have it.
	nextVariant nameID
	// discovered is set if ibnetdiscover gives it, so that it is one machine's. listed is set
	// if it, or a name whose stem it is, starts a hosts line.
	discovered, listed bool
}

// An address is an IP, or else a port or a container's interface on one.
type address struct {
	key         ipKey // zero for a port
	first, last mentionID
	host        hostID
	// machine is the name under which it is joined to others, if any.
	machine nameID
	// disputed is set if it has the name of another machine too.
	disputed bool
	// stated is set for a port that a file other than ip neigh's has.
	stated bool
}

func (a *address) isIP() bool { return a.key != ipKey{} }

// ip returns the zero Addr for a port.
func (a *address) ip() netip.Addr {
	if !a.isIP() {
		return netip.Addr{}
	}
	return netip.AddrFrom16(a.key).Unmap()
}

// A mention is one name on one line.
type mention struct {
	place
	name                      nameID
	address                   addressID
	nextOfName, nextOfAddress mentionID
	// machine is the name of the machine that the line is about. It is zero for an
	// alias, and for a name that has turned out to be on several machines.
	machine nameID
	// official is set for a line's first name, and onFabric for one like node02.ib.
	official, onFabric bool
	// void is set once the line has been overruled, and doubted if it names an
	// interface whose address is that of another machine's. That leads no stem to it.
	void, doubted bool
}

func (x *index) intern(text string) nameID {
	id := x.byName[text]
	if id == 0 {
		id, text = nameID(len(x.names)), strings.Clone(text) // or it would keep its whole file in memory
		x.byName[text], x.names = id, append(x.names, name{text: text, stem: id})
	}
	return id
}

func (x *index) newAddress(ip netip.Addr) addressID {
	x.addresses = append(x.addresses, address{key: ip.As16()})
	return addressID(len(x.addresses) - 1)
}

func (x *index) addressOfIP(ip netip.Addr) addressID {
	id := x.byIP[ip.As16()]
	if id == 0 {
		id = x.newAddress(ip)
		x.byIP[ip.As16()] = id
	}
	return id
}

func (x *index) addMention(m mention) {
	id, n, a := mentionID(len(x.mentions)), &x.names[m.name], &x.addresses[m.address]
	x.mentions = append(x.mentions, m)
	if n.first == 0 {
		n.first = id
	} else {
		x.mentions[n.last].nextOfName = id
	}
	if a.first == 0 {
		a.first = id
	} else {
		x.mentions[a.last].nextOfAddress = id
	}
	n.last, a.last = id, id
}

func (x *index) mentionsOfName(id nameID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		if id == 0 {
			return
		}
		for next := x.names[id].first; next != 0; next = x.mentions[next].nextOfName {
			if m := &x.mentions[next]; !m.void && !yield(m) {
				return
			}
		}
	}
}

func (x *index) mentionsOfAddress(id addressID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		if id == 0 {
			return
		}
		for next := x.addresses[id].first; next != 0; next = x.mentions[next].nextOfAddress {
			if m := &x.mentions[next]; !m.void && !yield(m) {
				return
			}
		}
	}
}

// mentionsOfFamily yields the mentions of a name, and then of the names whose stem it is.
func (x *index) mentionsOfFamily(stem nameID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		for id := stem; id != 0; id = x.names[id].nextVariant {
			for m := range x.mentionsOfName(id) {
				if !yield(m) {
					return
				}
			}
			if x.names[stem].stem != stem {
				return
			}
		}
	}
}

// lineOf returns the mentions of the line that starts at an official one.
func (x *index) lineOf(id mentionID) []mention {
	end := int(id) + 1
	for end < len(x.mentions) && !x.mentions[end].official {
		end++
	}
	return x.mentions[id:end]
}

// isOwn reports whether a mention names the machine that has its address, and is no mere alias.
func (x *index) isOwn(m *mention) bool {
	switch a := &x.addresses[m.address]; {
	case !a.isIP():
		return true
	case a.machine == 0:
		return m == &x.mentions[a.first]
	default:
		return a.machine == x.names[m.name].stem
	}
}

// A likelihood says how much its names suggest that an IP is its host's on the fabric.
type likelihood uint8

const (
	sharedWithAnother likelihood = iota
	namedAsHost
	namedAsInterface
)

func (x *index) likelihoodOf(id addressID) likelihood {
	for m := range x.mentionsOfAddress(id) {
		if m.onFabric || x.names[m.name].stem != m.name {
			return namedAsInterface
		}
	}
	if x.addresses[id].disputed {
		return sharedWithAnother
	}
	return namedAsHost
}
