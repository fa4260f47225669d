package linux

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Neighbour discovery (RFC 4861, sections 4.3 and 4.4), with IPoIB's link-layer
// address option (RFC 4391, section 9.3).
const (
	typeSolicitation  = 135
	typeAdvertisement = 136
	flagRouter        = 0x80
	flagSolicited     = 0x40
	flagOverride      = 0x20
	offNDPCode        = 1
	offNDPFlags       = 4
	offNDPTarget      = 8
	offNDPOptions     = 24
	onLinkHopLimit    = 255

	optionSourceAddr = 1
	optionTargetAddr = 2
	optionUnit       = 8
	offOptionAddr    = 4
	addrOptionLen    = offOptionAddr + hw.AddrLen
)

var errBadAdvertisement = errors.New("malformed neighbour advertisement")

// An ndpSocket asks who has an IPv6 address. The kernel's neighbour table cannot tell
// that, because it calls a holder reachable for half a minute after its last answer.
type ndpSocket struct {
	rawSocket
	id   hw.InterfaceID
	name string
}

func openNDP(id hw.InterfaceID, name string) (*ndpSocket, error) {
	// The filter passes only advertisements. A set bit blocks its type of message.
	var filter unix.ICMPv6Filter
	for i := range filter.Data {
		filter.Data[i] = ^uint32(0)
	}
	filter.Data[typeAdvertisement/32] &^= 1 << (typeAdvertisement % 32)

	raw, err := openSocket(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6, func(conn *socket.Conn) error {
		return errors.Join(
			conn.SetsockoptICMPv6Filter(unix.SOL_ICMPV6, unix.ICMPV6_FILTER, &filter),
			conn.SetsockoptString(unix.SOL_SOCKET, unix.SO_BINDTODEVICE, name),
			conn.SetsockoptInt(unix.SOL_IPV6, unix.IPV6_MULTICAST_HOPS, onLinkHopLimit),
			conn.SetsockoptInt(unix.SOL_IPV6, unix.IPV6_MULTICAST_LOOP, 0),
			conn.SetsockoptInt(unix.SOL_IPV6, unix.IPV6_RECVHOPLIMIT, 1),
		)
	})
	if err != nil {
		return nil, err
	}
	return &ndpSocket{rawSocket: raw, id: id, name: name}, nil
}

// solicit asks all nodes, as ARP does. It avoids the target's solicited-node group, because
// IPoIB would first ask the SA to join that group, and so create one for each absent address.
func (s *ndpSocket) solicit(target netip.Addr, own hw.Addr) error {
	return s.sendToAll(solicitation(target, own))
}

// advertise sends an unsolicited advertisement (RFC 4861, section 7.2.6).
func (s *ndpSocket) advertise(t tree, target netip.Addr, holder hw.Addr) error {
	b := ndpMessage(typeAdvertisement, target, optionTargetAddr, holder)
	b[offNDPFlags] = flagOverride
	// If a router's advertisement lacked its flag, peers would drop their routes through it.
	forwarding, _ := readNumber[uint8](t, ipv6Dir, s.name, "forwarding")
	if forwarding != 0 {
		b[offNDPFlags] |= flagRouter
	}
	return s.sendToAll(b)
}

func (s *ndpSocket) sendToAll(b []byte) error {
	return s.sendTo(b, &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16(), ZoneId: uint32(s.id)})
}

func solicitation(target netip.Addr, own hw.Addr) []byte {
	return ndpMessage(typeSolicitation, target, optionSourceAddr, own)
}

// ndpMessage builds a message with one address option. The kernel fills in the checksum.
func ndpMessage(kind byte, target netip.Addr, optionKind byte, addr hw.Addr) []byte {
	b := make([]byte, offNDPOptions+addrOptionLen)
	b[0] = kind
	copy(b[offNDPTarget:], target.AsSlice())
	option := b[offNDPOptions:]
	option[0] = optionKind
	option[1] = addrOptionLen / optionUnit
	addrBytes := addr.Bytes()
	copy(option[offOptionAddr:], addrBytes[:])
	return b
}

// read delivers answers until the socket is closed. It includes the answers to the kernel's own solicitations.
func (s *ndpSocket) read(drops counters, deliver func(hw.Neighbour)) {
	buffer := make([]byte, hw.MaxARPLen)
	control := make([]byte, unix.CmsgSpace(4))
	for {
		d, ok := s.receive(buffer, control)
		if !ok {
			return
		}
		neighbour, isAnswer, err := parseAdvertisement(d.data)
		if err != nil || d.truncated || !isFromLink(d.control) {
			drops.count(dropBadAdvertisement)
			continue
		}
		if isAnswer {
			neighbour.Interface = s.id
			deliver(neighbour)
		}
	}
}

// isFromLink reports whether a packet's hop limit shows that it has passed no router.
func isFromLink(control []byte) bool {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(messages) != 1 || len(messages[0].Data) != 4 {
		return false
	}
	return binary.NativeEndian.Uint32(messages[0].Data) == onLinkHopLimit
}

// parseAdvertisement reads an advertisement. It is an answer if it was solicited, and has an IPoIB interface's address.
func parseAdvertisement(b []byte) (n hw.Neighbour, isAnswer bool, err error) {
	if len(b) < offNDPOptions || b[0] != typeAdvertisement || b[offNDPCode] != 0 {
		return hw.Neighbour{}, false, errBadAdvertisement
	}
	ip := netip.AddrFrom16([16]byte(b[offNDPTarget:]))
	if ip.IsMulticast() {
		return hw.Neighbour{}, false, errBadAdvertisement
	}
	addr, found, err := findTargetAddr(b[offNDPOptions:])
	if err != nil {
		return hw.Neighbour{}, false, err
	}
	solicited := b[offNDPFlags]&flagSolicited != 0
	return hw.Neighbour{IP: ip, Addr: addr}, solicited && found && !addr.IsMulticast(), nil
}

// findTargetAddr looks among a message's options for a target address of IPoIB's size.
func findTargetAddr(options []byte) (addr hw.Addr, found bool, err error) {
	for len(options) > 0 {
		if len(options) < optionUnit {
			return hw.Addr{}, false, errBadAdvertisement
		}
		kind, size := options[0], int(options[1])*optionUnit
		if size == 0 || size > len(options) {
			return hw.Addr{}, false, errBadAdvertisement
		}
		if kind == optionTargetAddr && size == addrOptionLen {
			addr = hw.AddrFrom([hw.AddrLen]byte(options[offOptionAddr:]))
			found = true
		}
		options = options[size:]
	}
	return addr, found, nil
}
