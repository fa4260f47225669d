package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// TypeAddress is the DNS type of an [Address] in binary: the first of the
// private range (RFC 6895, section 3.1).
const TypeAddress uint16 = 65280

const (
	binaryVersion = 1
	// maxBinaryIPs is more than a TXT string can hold.
	maxBinaryIPs = 64
)

// binaryHeader is the fixed start of the binary form, in which every field is
// aligned. The interface name and the IPs follow, each after its length.
type binaryHeader struct {
	Version uint8
	Kind    Kind
	Pref    uint16
	QPN     hw.QPN
	GUID    hw.GUID
	GID     hw.GID
	LID     hw.LID
	PKey    hw.PKey
	IPCount uint8
}

// ipCountOffset is where binaryHeader has IPCount.
const ipCountOffset = 36

var errCutShort = errors.New("binary address record is cut short")

// AppendRData appends the binary form: the data of a [TypeAddress] record.
func (a *Address) AppendRData(b []byte) []byte {
	// The header is written field by field, because binary.Append would allocate.
	ipCountAt := len(b) + ipCountOffset
	b = append(b, binaryVersion, byte(a.Kind))
	b = binary.BigEndian.AppendUint16(b, a.Pref)
	b = binary.BigEndian.AppendUint32(b, uint32(a.QPN))
	b = binary.BigEndian.AppendUint64(b, uint64(a.GUID))
	b = append(b, a.GID[:]...)
	b = binary.BigEndian.AppendUint16(b, uint16(a.LID))
	b = binary.BigEndian.AppendUint16(b, uint16(a.PKey))
	b = append(b, 0) // The loop below counts the IPs here.

	b = appendCountedName(b, a.Via)
	for _, ip := range a.IPs {
		if ip.IsValid() && b[ipCountAt] < maxBinaryIPs {
			b = appendCountedIP(b, ip)
			b[ipCountAt]++
		}
	}
	return a.appendOptionalFields(b)
}

// appendOptionalFields appends the fields after the IPs, unless all of them are unknown.
func (a *Address) appendOptionalFields(b []byte) []byte {
	knowsPort := a.Rate != 0 || a.Port != 0 || a.Device != ""
	if !knowsPort && !a.Source.IsValid() {
		return b
	}
	b = binary.BigEndian.AppendUint32(b, uint32(a.Rate))
	b = append(b, a.Port)
	b = appendCountedName(b, a.Device)
	return appendCountedIP(b, a.Source)
}

// parseOptionalFields reads the fields after the IPs. It ignores bytes that do not have
// their layout, since a later version may have written those.
func (a *Address) parseOptionalFields(b []byte) {
	const rateLen, portLen = 4, 1
	if len(b) < rateLen+portLen {
		return
	}
	device, rest, hasDevice := cutCounted(b[rateLen+portLen:])
	source, _, hasSource := cutCounted(rest)
	if !hasDevice || !hasSource {
		return
	}
	a.Rate = hw.Rate(binary.BigEndian.Uint32(b))
	a.Port = b[rateLen]
	a.Device = string(device)
	a.Source, _ = netip.AddrFromSlice(source) // An empty field gives the zero Addr.
}

// appendCountedName appends a name after its length. A name that is too long is written as empty.
func appendCountedName(b []byte, name string) []byte {
	if len(name) > math.MaxUint8 {
		name = ""
	}
	b = append(b, byte(len(name)))
	return append(b, name...)
}

// appendCountedIP appends an IP after its length, which is 4, 16, or 0 for the zero Addr.
func appendCountedIP(b []byte, ip netip.Addr) []byte {
	size := ip.BitLen() / 8
	raw := ip.As16()
	b = append(b, byte(size))
	return append(b, raw[len(raw)-size:]...)
}

// ParseAddressRData reads the binary form. It ignores bytes after the last
// field that it knows.
func ParseAddressRData(rdata []byte) (Address, error) {
	if len(rdata) > 0 && rdata[0] != binaryVersion {
		return Address{}, fmt.Errorf("%w: binary version %d", ErrOtherFormat, rdata[0])
	}
	var h binaryHeader
	size, err := binary.Decode(rdata, binary.BigEndian, &h)
	if err != nil {
		return Address{}, errCutShort
	}
	via, rest, ok := cutCounted(rdata[size:])
	if !ok {
		return Address{}, errCutShort
	}
	ips, rest, err := parseBinaryIPs(rest, h.IPCount)
	if err != nil {
		return Address{}, err
	}
	if !h.Kind.known() {
		h.Kind = 0
	}
	a := Address{
		GUID: h.GUID, GID: h.GID, LID: h.LID, QPN: h.QPN & hw.MulticastQPN, PKey: h.PKey,
		IPs: ips, Via: string(via), Pref: h.Pref, Kind: h.Kind,
	}
	a.parseOptionalFields(rest)
	return a, nil
}

func parseBinaryIPs(b []byte, count uint8) (ips []netip.Addr, after []byte, err error) {
	for range count {
		raw, rest, ok := cutCounted(b)
		if !ok {
			return nil, nil, errCutShort
		}
		ip, ok := netip.AddrFromSlice(raw)
		if !ok {
			return nil, nil, fmt.Errorf("binary address record has an IP of %d bytes", len(raw))
		}
		ips = append(ips, ip)
		b = rest
	}
	return ips, b, nil
}

// cutCounted splits off a field that starts with its length.
func cutCounted(b []byte) (field, rest []byte, ok bool) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return nil, nil, false
	}
	end := 1 + int(b[0])
	return b[1:end], b[end:], true
}
