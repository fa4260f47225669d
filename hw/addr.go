package hw

import (
	"encoding/hex"
	"fmt"
	"net"
	"strings"
)

// AddrLen is the size of an IPoIB hardware address (RFC 4391, section 9.1.1).
const AddrLen = 20

// Flags is the first byte of a hardware address.
type Flags uint8

const (
	// FlagConnected marks an interface that is capable of connected mode (RFC 4755).
	FlagConnected Flags = 0x80
	// FlagAware marks a sender that runs ibarp's engine.
	FlagAware Flags = 0x10
)

// An Addr is an IPoIB hardware address. It holds no LID.
type Addr struct {
	GID   GID
	QPN   QPN
	Flags Flags
}

// AddrFrom reads an address in its wire form.
func AddrFrom(b [AddrLen]byte) Addr {
	qpn := QPN(b[1])<<16 | QPN(b[2])<<8 | QPN(b[3])
	return Addr{Flags: Flags(b[0]), QPN: qpn, GID: GID(b[4:])}
}

// ParseAddr reads 20 hex bytes with colons between them.
func ParseAddr(s string) (Addr, error) {
	raw, err := hex.DecodeString(strings.ReplaceAll(s, ":", ""))
	if err != nil || len(raw) != AddrLen || strings.Count(s, ":") != AddrLen-1 {
		return Addr{}, fmt.Errorf("hardware address %q is not %d hex bytes", s, AddrLen)
	}
	return AddrFrom([AddrLen]byte(raw)), nil
}

// Bytes returns the wire form.
func (a Addr) Bytes() [AddrLen]byte {
	b := [AddrLen]byte{byte(a.Flags), byte(a.QPN >> 16), byte(a.QPN >> 8), byte(a.QPN)}
	copy(b[4:], a.GID[:])
	return b
}

// Same reports whether both name one interface, whatever their flags.
func (a Addr) Same(b Addr) bool { return a.QPN == b.QPN && a.GID == b.GID }

// IsMulticast reports whether the address is a multicast group's. Like Linux, it looks only at the GID's first byte.
func (a Addr) IsMulticast() bool { return a.GID[0] == 0xff }

func (a Addr) String() string {
	b := a.Bytes()
	return net.HardwareAddr(b[:]).String()
}

// BroadcastGroup returns a partition's broadcast group at the default,
// link-local scope (RFC 4391, section 4).
func BroadcastGroup(p PKey) Addr {
	p = p.Partition()
	return Addr{QPN: MulticastQPN, GID: GID{0xff, 0x12, 0x40, 0x1b, byte(p >> 8), byte(p), 12: 0xff, 0xff, 0xff, 0xff}}
}

// ExtendedGroup returns the multicast group on which ibarp's engines talk, for an interface with this
// broadcast group. It is the group to which IPoIB maps the IPv4 group 239.255.73.66. So it has
// the broadcast group's scope and P_Key, followed by the low 28 bits of that IPv4 address.
func ExtendedGroup(broadcast Addr) Addr {
	group := Addr{QPN: MulticastQPN, GID: GID{12: 239 & 0x0f, 255, 73, 66}}
	copy(group.GID[:6], broadcast.GID[:6])
	return group
}
