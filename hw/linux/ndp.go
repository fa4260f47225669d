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

// An ndpSocket asks who holds an IPv6 address. The kernel's neighbour table is no
// use for that: it vouches for a holder that answered half a minute ago.
type ndpSocket struct {
	rawSocket
	id   hw.InterfaceID
	name string
}

func openNDP(id hw.InterfaceID, name string) (*ndpSocket, error) {
	var filter unix.ICMPv6Filter // a set bit blocks its type
	for i := range filter.Data {
		filter.Data[i] = ^uint32(0)
	}
	filter.Data[typeAdvertisement/32] &^= 1 << (typeAdvertisement % 32)

	raw, err := openRaw(unix.AF_INET6, unix.IPPROTO_ICMPV6, func(conn *socket.Conn) error {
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

// solicit asks all nodes, as ARP does. To send to the target's solicited-node
// group, IPoIB would first have the SA join it, and create it for each miss.
func (s *ndpSocket) solicit(target netip.Addr, own hw.Addr) error {
	return s.sendToAll(solicitation(target, own))
}

// advertise is unsolicited (RFC 4861, section 7.2.6). Without the flag, peers would drop a router's routes.
func (s *ndpSocket) advertise(t tree, target netip.Addr, holder hw.Addr) error {
	b := ndpMessage(typeAdvertisement, target, optionTargetAddr, holder)
	b[offNDPFlags] = flagOverride
	if forwards, _ := number[uint8](t, ipv6Dir, s.name, "forwarding"); forwards != 0 {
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

// ndpMessage leaves the checksum to the kernel.
func ndpMessage(kind byte, target netip.Addr, optionKind byte, addr hw.Addr) []byte {
	b := make([]byte, offNDPOptions+addrOptionLen)
	b[0] = kind
	*(*[16]byte)(b[offNDPTarget:]) = target.As16()
	option := b[offNDPOptions:]
	option[0], option[1] = optionKind, addrOptionLen/optionUnit
	*(*[hw.AddrLen]byte)(option[offOptionAddr:]) = addr.Bytes()
	return b
}

// read delivers answers until the socket is closed. Those that the kernel asked
// for are among them, and just as fresh.
func (s *ndpSocket) read(drops tally, deliver func(hw.Neighbour)) {
	buffer, control := make([]byte, hw.MaxARPLen), make([]byte, unix.CmsgSpace(4))
	for {
		d, ok := s.receive(buffer, control)
		if !ok {
			return
		}
		switch n, answers, err := parseAdvertisement(d.data); {
		case err != nil || d.truncated || !cameOnLink(d.control):
			drops.count(dropBadAdvertisement)
		case answers:
			n.Interface = s.id
			deliver(n)
		}
	}
}

func cameOnLink(control []byte) bool {
	messages, err := unix.ParseSocketControlMessage(control)
	return err == nil && len(messages) == 1 && len(messages[0].Data) == 4 &&
		binary.NativeEndian.Uint32(messages[0].Data) == onLinkHopLimit
}

// parseAdvertisement reports whether b answers a solicitation with an IPoIB address.
func parseAdvertisement(b []byte) (n hw.Neighbour, answers bool, err error) {
	if len(b) < offNDPOptions || b[0] != typeAdvertisement || b[1] != 0 {
		return n, false, errBadAdvertisement
	}
	if n.IP = netip.AddrFrom16([16]byte(b[offNDPTarget:])); n.IP.IsMulticast() {
		return n, false, errBadAdvertisement
	}
	for options := b[offNDPOptions:]; len(options) > 0; {
		if len(options) < optionUnit || options[1] == 0 || len(options) < int(options[1])*optionUnit {
			return n, false, errBadAdvertisement
		}
		size := int(options[1]) * optionUnit
		if options[0] == optionTargetAddr && size == addrOptionLen {
			n.Addr = hw.AddrFrom([hw.AddrLen]byte(options[offOptionAddr:]))
			answers = !n.Addr.IsMulticast()
		}
		options = options[size:]
	}
	return n, answers && b[offNDPFlags]&flagSolicited != 0, nil
}
