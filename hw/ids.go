package hw

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// A GUID names a port or a node. Zero means unknown.
type GUID uint64

// sysfsGUID matches the form that sysfs prints, such as 0002:c903:0008:a25b.
var sysfsGUID = regexp.MustCompile(`^[[:xdigit:]]{4}(:[[:xdigit:]]{4}){3}$`)

// ParseGUID reads up to 16 hex digits, with an optional 0x, or in sysfs's
// groups of four.
func ParseGUID(s string) (GUID, error) {
	digits := s
	if strings.Contains(s, ":") && sysfsGUID.MatchString(s) {
		digits = strings.ReplaceAll(s, ":", "")
	}
	n, err := parseHex(digits, 64)
	if err != nil {
		return 0, fmt.Errorf("GUID %q is not 64 bits in hex", s)
	}
	return GUID(n), nil
}

// AppendTo appends the GUID's 16 hex digits.
func (g GUID) AppendTo(b []byte) []byte { return appendHex(b, uint64(g), 8) }

func (g GUID) String() string { return string(g.AppendTo(nil)) }

// A GID is a port's global address: a subnet prefix, then the port GUID.
type GID [16]byte

// DefaultPrefix is the subnet prefix that a fabric has unless its SM sets another.
const DefaultPrefix uint64 = 0xfe80 << 48

// NewGID joins a subnet prefix and a port GUID.
func NewGID(prefix uint64, port GUID) GID {
	var g GID
	binary.BigEndian.PutUint64(g[:8], prefix)
	binary.BigEndian.PutUint64(g[8:], uint64(port))
	return g
}

// ParseGID reads a GID in IPv6 notation.
func ParseGID(s string) (GID, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil || !ip.Is6() || ip.Zone() != "" {
		return GID{}, fmt.Errorf("GID %q is not in IPv6 notation", s)
	}
	return ip.As16(), nil
}

// Prefix returns the subnet prefix.
func (g GID) Prefix() uint64 { return binary.BigEndian.Uint64(g[:8]) }

// GUID returns the port GUID.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// IsZero reports whether the GID is unknown.
func (g GID) IsZero() bool { return g == GID{} }

// AppendTo appends the GID in IPv6 notation.
func (g GID) AppendTo(b []byte) []byte { return netip.AddrFrom16(g).AppendTo(b) }

func (g GID) String() string { return string(g.AppendTo(nil)) }

// A LID is a port's address within one subnet. The SM assigns it, and may move it.
type LID uint16

// MaxLID is the highest unicast LID.
const MaxLID LID = 0xbfff

// ParseLID reads a LID in decimal, or in hex after 0x.
func ParseLID(s string) (LID, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if hasHexPrefix(s) {
		n, err = parseHex(s, 16)
	}
	if err != nil {
		return 0, fmt.Errorf("LID %q is not a 16-bit number", s)
	}
	return LID(n), nil
}

// IsUnicast reports whether a port can be reached at this LID.
func (l LID) IsUnicast() bool { return l >= 1 && l <= MaxLID }

// SamePort reports whether two LIDs are of one port with this LMC. Such a port has 2^LMC LIDs in a row.
func (l LID) SamePort(other LID, lmc uint8) bool { return l>>lmc == other>>lmc }

func (l LID) String() string { return strconv.Itoa(int(l)) }

// A QPN is a 24-bit queue pair number.
type QPN uint32

// MulticastQPN is the QPN in the hardware address of every multicast group.
const MulticastQPN QPN = 0xffffff

// IsUnicast reports whether a program's or an interface's queue pair can have this
// number. Numbers 0 and 1 are for management.
func (q QPN) IsUnicast() bool { return q > 1 && q < MulticastQPN }

// ParseQPN reads a QPN in hex, with an optional 0x.
func ParseQPN(s string) (QPN, error) {
	n, err := parseHex(s, 24)
	if err != nil {
		return 0, fmt.Errorf("QPN %q is not 24 bits in hex", s)
	}
	return QPN(n), nil
}

// AppendTo appends 0x and six hex digits.
func (q QPN) AppendTo(b []byte) []byte { return appendHex(append(b, "0x"...), uint64(q), 3) }

func (q QPN) String() string { return string(q.AppendTo(nil)) }

// A QKey is the key that a datagram must carry for a UD queue pair to accept it.
type QKey uint32

// ParseQKey reads a Q_Key in hex, with an optional 0x.
func ParseQKey(s string) (QKey, error) {
	n, err := parseHex(s, 32)
	if err != nil {
		return 0, fmt.Errorf("Q_Key %q is not 32 bits in hex", s)
	}
	return QKey(n), nil
}

// AppendTo appends 0x and eight hex digits.
func (k QKey) AppendTo(b []byte) []byte { return appendHex(append(b, "0x"...), uint64(k), 4) }

func (k QKey) String() string { return string(k.AppendTo(nil)) }

// A PKey names a partition in its low 15 bits. The top bit marks full membership.
type PKey uint16

// DefaultPKey is the partition that every port starts in.
const DefaultPKey PKey = 0xffff

const fullMember PKey = 0x8000

// ParsePKey reads a P_Key in hex, with an optional 0x.
func ParsePKey(s string) (PKey, error) {
	n, err := parseHex(s, 16)
	if err != nil {
		return 0, fmt.Errorf("P_Key %q is not 16 bits in hex", s)
	}
	return PKey(n), nil
}

// Partition returns the P_Key with the membership bit set. Two P_Keys name the same partition if these are equal.
func (p PKey) Partition() PKey { return p | fullMember }

// AppendTo appends 0x and four hex digits.
func (p PKey) AppendTo(b []byte) []byte { return appendHex(append(b, "0x"...), uint64(p), 2) }

func (p PKey) String() string { return string(p.AppendTo(nil)) }

func hasHexPrefix(s string) bool { return strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "0X") }

func parseHex(s string, bits int) (uint64, error) {
	if hasHexPrefix(s) {
		s = s[2:]
	}
	return strconv.ParseUint(s, 16, bits)
}

// appendHex appends the low size bytes of n, as two hex digits each.
func appendHex(b []byte, n uint64, size int) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], n)
	return hex.AppendEncode(b, raw[8-size:])
}
