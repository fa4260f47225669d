package wire

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Kind is what a message is for.
type Kind uint8

// A standard announcement is a gratuitous request. A goodbye is always extended.
const (
	Request Kind = iota
	Reply
	Announcement
	Goodbye
)

func (k Kind) String() string { return [...]string{"request", "reply", "announcement", "goodbye"}[k] }

// A Question asks for a node in one way: one field is set.
type Question struct {
	Name string
	IP   netip.Addr
	GUID hw.GUID
	// Service asks for every node that publishes it.
	Service string
}

func (q Question) String() string {
	switch {
	case q.IP.IsValid():
		return q.IP.String()
	case q.GUID != 0:
		return q.GUID.String()
	}
	return q.Name + q.Service
}

// A Message is one ARP packet.
type Message struct {
	Kind   Kind
	Sender hw.Addr
	// SenderIP is an IPv4 address, or unset where the packet has 0.0.0.0.
	SenderIP netip.Addr
	// Questions belongs to requests. A standard request has one, for an IPv4 address.
	Questions []Question

	// Extended is set for a message that has the fields below.
	Extended bool
	GUID     hw.GUID
	// Unprompted is set if the sender has not just heard anything, so that it need not be receiving. The release never sets it.
	Unprompted bool
	// Uneven says that the SA has given the sender different paths to peers that are alike.
	Uneven bool
	// Serial is the same in the copies of a request that a node sends from several ports.
	Serial uint16
	// Record is part number Part, from 0, of Parts.
	Record      Record
	Part, Parts uint8
}

// The ARP body (RFC 826, RFC 4391 section 9.2).
const (
	hardwareInfiniBand = 32
	protocolIPv4       = 0x0800
	opRequest          = 1
	opReply            = 2

	fixedLen        = 8
	guidLen         = 8
	ipv4Len         = 4
	ipv6Len         = 16
	extendedAddrLen = hw.AddrLen + guidLen
	extendedBodyLen = fixedLen + 2*(extendedAddrLen+ipv4Len)
)

// What follows the body of an extended message.
const (
	version = 1

	fieldHeadLen  = 3 // type and length
	headerLen     = 17
	endpointLen   = 30
	maxDeviceName = 63 // as in Linux
	serviceLen    = 10 // and the name

	flagAnnouncement = 0x01
	flagGoodbye      = 0x02
	flagUnprompted   = 0x04
	flagUneven       = 0x08
	flagAlwaysSet    = 0x10
	stateUp          = 0x01
	stateVirtual     = 0x02
	stateGuest       = 0x08
	stateBare        = 0x04
	stateStandIn     = 0x10
)

type fieldType uint8

const (
	fieldHeader      fieldType = 1
	fieldName        fieldType = 2
	fieldEndpoint    fieldType = 3
	fieldIPv4s       fieldType = 4
	fieldIPv6s       fieldType = 5
	fieldService     fieldType = 6
	fieldDownPorts   fieldType = 7
	fieldAskIPv4s    fieldType = 16
	fieldAskIPv6s    fieldType = 17
	fieldAskGUIDs    fieldType = 18
	fieldAskNames    fieldType = 19
	fieldAskServices fieldType = 20
)

// UsableIP reports whether an IP can be a peer's address in an answer.
func UsableIP(ip netip.Addr) bool {
	return (ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast()) && !ip.Is4In6() && ip.Zone() == ""
}

// UsableAddr reports whether a hardware address can be an interface's.
func UsableAddr(a hw.Addr) bool { return !a.IsMulticast() && a.GID.GUID() != 0 && usableQPN(a.QPN) }

// usableQPN leaves out QPs 0 and 1, which are for management.
func usableQPN(qpn hw.QPN) bool { return qpn > 1 && qpn < hw.MulticastQPN }
