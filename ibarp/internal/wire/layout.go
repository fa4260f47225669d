package wire

import (
	"encoding/binary"

	"github.com/ibarp/coredns-ibarp/hw"
)

// bigEndian is the order of every number in a packet.
var bigEndian = binary.BigEndian

// The ARP body (RFC 826, and RFC 4391, section 9.2).
const (
	hardwareInfiniBand = 32
	protocolIPv4       = 0x0800
	opRequest          = 1
	opReply            = 2

	// fixedLen covers the hardware type, the protocol, their lengths and the opcode.
	fixedLen        = 8
	guidLen         = 8
	ipv4Len         = 4
	ipv6Len         = 16
	extendedAddrLen = hw.AddrLen + guidLen
	extendedBodyLen = fixedLen + 2*(extendedAddrLen+ipv4Len)
)

// An extended message goes on after the body with a version, and then with fields.
const (
	version = 1

	// fieldHeadLen covers a field's type and length.
	fieldHeadLen = 3
	// A header may end before the age of its sender's claim.
	shortHeaderLen = 17
	headerLen      = shortHeaderLen + 8
	// endpointLen and serviceLen leave out the names that follow.
	endpointLen = 30
	serviceLen  = 10
	// downsLen is that of the count that may follow the name of an endpoint's device.
	downsLen = 2
	// maxClaimMilliseconds is about 35 years. A greater age could overflow a sum of times.
	maxClaimMilliseconds = 1 << 40
	// maxDeviceName is Linux's limit.
	maxDeviceName = 63
)

// ReportSize is the bytes of one report: a port GUID, and 1 if the port is in service.
const ReportSize = guidLen + 1

type fieldType uint8

const (
	fieldEnd         fieldType = 0
	fieldHeader      fieldType = 1
	fieldName        fieldType = 2
	fieldEndpoint    fieldType = 3
	fieldIPv4s       fieldType = 4
	fieldIPv6s       fieldType = 5
	fieldService     fieldType = 6
	fieldDownPorts   fieldType = 7
	fieldReports     fieldType = 8
	fieldAskIPv4s    fieldType = 16
	fieldAskIPv6s    fieldType = 17
	fieldAskGUIDs    fieldType = 18
	fieldAskNames    fieldType = 19
	fieldAskServices fieldType = 20
)

// A bitSet is the header's byte of flags, or an endpoint's byte of state.
type bitSet byte

func (s bitSet) has(bit bitSet) bool { return s&bit != 0 }

func (s *bitSet) setIf(condition bool, bit bitSet) {
	if condition {
		*s |= bit
	}
}

// The header's flags.
const (
	flagAnnouncement bitSet = 0x01
	flagGoodbye      bitSet = 0x02
	flagUnprompted   bitSet = 0x04
	// 0x08 must stay unused. Some versions send it, and take it to mean that paths differ.

	// flagAlwaysSet is never read. Without it, some versions check their peers eight times less often.
	flagAlwaysSet  bitSet = 0x10
	flagEarlyRetry bitSet = 0x20
	flagJunior     bitSet = 0x40
)

// An endpoint's state.
const (
	stateUp      bitSet = 0x01
	stateVirtual bitSet = 0x02
	stateBare    bitSet = 0x04
	stateGuest   bitSet = 0x08
	stateStandIn bitSet = 0x10
	// stateWaiting is for a port that has a link, although the endpoint is neither up nor bare.
	stateWaiting bitSet = 0x20
)
