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

const ipCountOffset = 36

var errCutShort = errors.New("binary address record is cut short")

// AppendRData appends the binary form: the data of a [TypeAddress] record.
func (a *Address) AppendRData(b []byte) []byte {
	// Field by field, because binary.Append would allocate.
	ipCount := len(b) + ipCountOffset
	b = append(b, binaryVersion, byte(a.Kind))
	b = binary.BigEndian.AppendUint16(b, a.Pref)
	b = binary.BigEndian.AppendUint32(b, uint32(a.QPN))
	b = binary.BigEndian.AppendUint64(b, uint64(a.GUID))
	b = append(b, a.GID[:]...)
	b = binary.BigEndian.AppendUint16(b, uint16(a.LID))
	b = binary.BigEndian.AppendUint16(b, uint16(a.PKey))
	b = append(b, 0)

	b = appendCounted(b, a.Via)
	for _, ip := range a.IPs {
		if size := ip.BitLen() / 8; size > 0 && b[ipCount] < maxBinaryIPs {
			raw := ip.As16()
			b = append(append(b, byte(size)), raw[len(raw)-size:]...)
			b[ipCount]++
		}
	}
	return a.appendPort(b)
}

// appendPort adds the fields after the IPs, unless all are unknown.
func (a *Address) appendPort(b []byte) []byte {
	if a.Rate == 0 && a.Port == 0 && a.Device == "" && !a.Source.IsValid() {
		return b
	}
	b = append(binary.BigEndian.AppendUint32(b, uint32(a.Rate)), a.Port)
	raw, size := a.Source.As16(), a.Source.BitLen()/8
	return append(append(appendCounted(b, a.Device), byte(size)), raw[len(raw)-size:]...)
}

// parsePort takes whatever does not read as those fields for a later version's.
func (a *Address) parsePort(b []byte) {
	const fixed = 5
	device, rest, hasDevice := cutCounted(b[min(fixed, len(b)):])
	if source, _, ok := cutCounted(rest); hasDevice && ok {
		a.Rate, a.Port, a.Device = hw.Rate(binary.BigEndian.Uint32(b)), b[4], string(device)
		a.Source, _ = netip.AddrFromSlice(source)
	}
}

// appendCounted leaves a name empty that is too long.
func appendCounted(b []byte, name string) []byte {
	if len(name) > math.MaxUint8 {
		name = ""
	}
	return append(append(b, byte(len(name))), name...)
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
	a.parsePort(rest)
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
		ips, b = append(ips, ip), rest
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
