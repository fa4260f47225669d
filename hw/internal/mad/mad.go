package mad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	// Len is the size of a MAD.
	Len = 256
	// ClassSA is the management class of subnet administration.
	ClassSA = 3
	// ClassVersion is the version of ClassSA that this package speaks.
	ClassVersion = 2
)

// Offsets within an SA MAD.
const (
	offBaseVersion  = 0
	offClass        = 1
	offClassVersion = 2
	offMethod       = 3
	offStatus       = 4
	offTID          = 12 // This is the low half of the field. The kernel owns the high half.
	offAttribute    = 16
	offRecordWords  = 44
	offMask         = 48
	offRecord       = 56
)

const (
	baseVersion = 1
	// wordLen is the unit in which a header gives the size of its records.
	wordLen = 8
)

// A method says what a MAD asks for, or answers.
type method uint8

const (
	methodGet          method = 0x01
	methodSet          method = 0x02
	methodReport       method = 0x06
	methodGetTable     method = 0x12
	methodGetResp      method = 0x81
	methodReportResp   method = 0x86
	methodGetTableResp method = 0x92
)

// ReportMask has the bit by which a client of the kernel asks for the SA's reports.
const ReportMask uint64 = 1 << methodReport

// IsResponse reports whether a MAD answers another, and so expects no answer itself.
func IsResponse(b []byte) bool {
	const responseBit = 0x80
	return len(b) > offMethod && b[offMethod]&responseBit != 0
}

// An attribute is the type of record that a MAD carries.
type attribute uint16

const (
	attrNotice     attribute = 0x02
	attrInformInfo attribute = 0x03
	attrNodeRecord attribute = 0x11
	attrPathRecord attribute = 0x35
)

// A componentMask says which fields of its record a request has filled in.
type componentMask uint64

// The components of a PathRecord.
const (
	maskDGID       componentMask = 1 << 2
	maskSGID       componentMask = 1 << 3
	maskDLID       componentMask = 1 << 4
	maskReversible componentMask = 1 << 11
	maskPathCount  componentMask = 1 << 12
	maskPKey       componentMask = 1 << 13
)

// maskNodeLID is the LID of a NodeRecord.
const maskNodeLID componentMask = 1 << 0

// The components that each Kind of path request fills in.
const (
	maskOnePath   = maskSGID | maskReversible | maskPathCount
	maskPathToGID = maskOnePath | maskDGID | maskPKey
	maskPathToLID = maskOnePath | maskDLID
	maskPathTable = maskOnePath | maskPKey
)

func (m componentMask) has(components componentMask) bool { return m&components == components }

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed MAD")

// A TID is a transaction ID, which ties a response to its request.
type TID uint32

// A header holds the fields that come before a MAD's record.
type header struct {
	method    method
	status    Status
	tid       TID
	attribute attribute
	mask      componentMask
}

// encode returns a MAD with this header and a record.
func (h header) encode(record []byte) []byte {
	b := make([]byte, Len)
	b[offBaseVersion] = baseVersion
	b[offClass] = ClassSA
	b[offClassVersion] = ClassVersion
	b[offMethod] = byte(h.method)
	binary.BigEndian.PutUint16(b[offStatus:], uint16(h.status))
	binary.BigEndian.PutUint32(b[offTID:], uint32(h.tid))
	binary.BigEndian.PutUint16(b[offAttribute:], uint16(h.attribute))
	binary.BigEndian.PutUint64(b[offMask:], uint64(h.mask))
	copy(b[offRecord:], record)
	return b
}

// decodeHeader is decodeAnyHeader for a MAD that must be about a path or a node.
func decodeHeader(b []byte, methods ...method) (header, error) {
	h, err := decodeAnyHeader(b, methods...)
	if err != nil {
		return header{}, err
	}
	if h.attribute != attrPathRecord && h.attribute != attrNodeRecord {
		return header{}, fmt.Errorf("%w: attribute %#x is not a PathRecord or a NodeRecord", ErrMalformed, h.attribute)
	}
	return h, nil
}

// decodeAnyHeader reads the header of a MAD that must have one of the given methods.
func decodeAnyHeader(b []byte, methods ...method) (header, error) {
	if len(b) < offRecord {
		return header{}, fmt.Errorf("%w: %d bytes", ErrMalformed, len(b))
	}
	got := [offMethod]byte(b)
	want := [offMethod]byte{baseVersion, ClassSA, ClassVersion}
	if got != want {
		return header{}, fmt.Errorf("%w: versions and class are % x, not % x", ErrMalformed, got, want)
	}
	h := header{
		method:    method(b[offMethod]),
		status:    Status(binary.BigEndian.Uint16(b[offStatus:])),
		tid:       TID(binary.BigEndian.Uint32(b[offTID:])),
		attribute: attribute(binary.BigEndian.Uint16(b[offAttribute:])),
		mask:      componentMask(binary.BigEndian.Uint64(b[offMask:])),
	}
	if !slices.Contains(methods, h.method) {
		return header{}, fmt.Errorf("%w: method %#x is none of %#x", ErrMalformed, h.method, methods)
	}
	if len(b) > Len && h.method != methodGetTableResp {
		return header{}, fmt.Errorf("%w: %d bytes", ErrMalformed, len(b))
	}
	return h, nil
}
