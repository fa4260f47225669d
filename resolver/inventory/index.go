package inventory

import (
	"fmt"
	"iter"
	"net/netip"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An index records which lines give which names to which addresses.
//
// Each name and each address has a linked list of its mentions. The links are
// positions in slices, not pointers, because allocation is most of the cost of a load.
type index struct {
	paths     []string  // by fileID
	names     []name    // by nameID
	addresses []address // by addressID
	mentions  []mention // by mentionID, in the order of the lines

	byName map[string]nameID
	byIP   map[ipKey]addressID
	byPort map[hw.GUID]addressID
}

// These IDs are positions in slices. Position 0 is unused, so that the ID 0 means "none".
type (
	nameID    int32
	addressID int32
	mentionID int32
	hostID    int32
)

// A fileID is a file's position among the files, from 0. An earlier file has more authority.
type fileID int32

// An ipKey is an IP in 16 bytes. Unlike a netip.Addr, it holds no pointer for the collector to follow.
type ipKey [16]byte

// A place is a line of a file.
type place struct {
	file fileID
	line int32
}

// A name is the first label of a host name. A name that is only the stem of other names has no mentions.
type name struct {
	text        string
	first, last mentionID
	// stem is node02 for node02-ib0, and otherwise the name itself.
	stem nameID
	// nextVariant links a stem to its interface names, one after another.
	nextVariant nameID
	// inDump is set if a dump gives this name to a port. It is then certainly one machine's name.
	inDump bool
	// startsHostsLine is set if this name, or a name whose stem it is, is the canonical name of a hosts line.
	startsHostsLine bool
}

// An address is an IP, a port, or one container's interface on a port.
type address struct {
	// key is zero unless the address is an IP.
	key         ipKey
	first, last mentionID
	host        hostID
	// machine is the name under which the address is joined to other addresses, if there is one.
	machine nameID
	// hasOthersName is set if the address also has a name that belongs to another machine.
	hasOthersName bool
	// isDeclared is set for a port that is in a dump or in ibacm's file, and not only in the output of ip neigh.
	isDeclared bool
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
	// machine is the machine that the line is about. It is zero for an alias,
	// and for a name that has turned out to be on several machines.
	machine nameID
	// canonical is set for the first name of a line.
	canonical bool
	// inFabricDomain is set if the name's domain names the fabric, as in node02.ib.example.
	inFabricDomain bool
	// overruled is set if an earlier file contradicts the line. The line then counts for nothing.
	overruled bool
	// ambiguous is set if the line names an interface, but its address is already that of
	// another machine's interface. A lookup of the stem then ignores the line.
	ambiguous bool
}

// locate returns a place as FILE:LINE.
func (x *index) locate(p place) string { return fmt.Sprintf("%s:%d", x.paths[p.file], p.line) }

// whereIs returns the first line that names an IP, as FILE:LINE, or "".
func (x *index) whereIs(ip netip.Addr) string {
	for m := range x.mentionsOfAddress(x.byIP[ip.As16()]) {
		return x.locate(m.place)
	}
	return ""
}

// intern returns the ID of a name, and adds the name if it is new.
func (x *index) intern(text string) nameID {
	if id := x.byName[text]; id != 0 {
		return id
	}
	id := nameID(len(x.names))
	text = strings.Clone(text) // The text is a part of its file, and would keep the whole file in memory.
	x.byName[text] = id
	x.names = append(x.names, name{text: text, stem: id})
	return id
}

// newAddress adds an IP, or for the zero Addr a port.
func (x *index) newAddress(ip netip.Addr) addressID {
	x.addresses = append(x.addresses, address{key: ip.As16()})
	return addressID(len(x.addresses) - 1)
}

// internIP returns the ID of an IP, and adds the IP if it is new.
func (x *index) internIP(ip netip.Addr) addressID {
	id := x.byIP[ip.As16()]
	if id == 0 {
		id = x.newAddress(ip)
		x.byIP[ip.As16()] = id
	}
	return id
}

// addMention appends a mention to the lists of its name and of its address.
func (x *index) addMention(m mention) {
	id := mentionID(len(x.mentions))
	x.mentions = append(x.mentions, m)

	n := &x.names[m.name]
	if n.first == 0 {
		n.first = id
	} else {
		x.mentions[n.last].nextOfName = id
	}
	n.last = id

	a := &x.addresses[m.address]
	if a.first == 0 {
		a.first = id
	} else {
		x.mentions[a.last].nextOfAddress = id
	}
	a.last = id
}

// mentionsOfName yields a name's mentions, except those that are overruled.
func (x *index) mentionsOfName(id nameID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		if id == 0 {
			return
		}
		for next := x.names[id].first; next != 0; next = x.mentions[next].nextOfName {
			m := &x.mentions[next]
			if !m.overruled && !yield(m) {
				return
			}
		}
	}
}

// mentionsOfAddress yields an address's mentions, except those that are overruled.
func (x *index) mentionsOfAddress(id addressID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		if id == 0 {
			return
		}
		for next := x.addresses[id].first; next != 0; next = x.mentions[next].nextOfAddress {
			m := &x.mentions[next]
			if !m.overruled && !yield(m) {
				return
			}
		}
	}
}

// mentionsWithVariants yields the mentions of a name, and then those of the names whose stem it is.
func (x *index) mentionsWithVariants(id nameID) iter.Seq[*mention] {
	return func(yield func(*mention) bool) {
		for next := id; next != 0; next = x.names[next].nextVariant {
			for m := range x.mentionsOfName(next) {
				if !yield(m) {
					return
				}
			}
			if x.isInterfaceName(id) {
				return // Its nextVariant leads to other names of its stem, which are not its own variants.
			}
		}
	}
}

func (x *index) isInterfaceName(id nameID) bool { return x.names[id].stem != id }

// lineOf returns all the mentions of a line, given its canonical one.
func (x *index) lineOf(canonical mentionID) []mention {
	end := int(canonical) + 1
	for end < len(x.mentions) && !x.mentions[end].canonical {
		end++
	}
	return x.mentions[canonical:end]
}

// isOwnName reports whether a mention names the machine that has its address, and is not just an alias of the address.
func (x *index) isOwnName(m *mention) bool {
	a := &x.addresses[m.address]
	switch {
	case !a.isIP():
		return true
	case a.machine == 0:
		return m == &x.mentions[a.first]
	}
	return a.machine == x.names[m.name].stem
}

// A likelihood says how strongly an IP's names suggest that it is its host's address on the fabric.
type likelihood uint8

const (
	sharedWithAnother likelihood = iota
	namedAsHost
	namedAsInterface
)

func (x *index) likelihoodOf(id addressID) likelihood {
	for m := range x.mentionsOfAddress(id) {
		if m.inFabricDomain || x.isInterfaceName(m.name) {
			return namedAsInterface
		}
	}
	if x.addresses[id].hasOthersName {
		return sharedWithAnother
	}
	return namedAsHost
}
