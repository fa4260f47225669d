package mad

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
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
	offTID          = 12 // the low half of the field; the transport routes by the high one
	offAttribute    = 16
	offRecordWords  = 44
	offMask         = 48
	offRecord       = 56
)

const (
	baseVersion    = 1
	methodGet      = 0x01
	methodGetResp  = 0x81
	attrPathRecord = 0x35
)

// The components of a PathRecord that a request fills in.
const (
	maskDGID       = 1 << 2
	maskSGID       = 1 << 3
	maskReversible = 1 << 11
	maskPathCount  = 1 << 12
	maskPKey       = 1 << 13
	requestMask    = maskDGID | maskSGID | maskReversible | maskPathCount | maskPKey
)

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed MAD")

// A TID ties a response to its request.
type TID uint32

// A Status is the SA's verdict on a request.
type Status uint16

// The statuses that a client tells apart.
const (
	StatusOK          Status = 0
	StatusBusy        Status = 0x0001
	StatusNoResources Status = 0x0100
	StatusInvalid     Status = 0x0200
	StatusNoRecords   Status = 0x0300
	StatusInvalidGID  Status = 0x0500
)

// A Request asks for one reversible path within a partition, or else for the NodeRecord of a LID.
type Request struct {
	TID  TID
	SGID hw.GID
	DGID hw.GID
	PKey hw.PKey
	LID  hw.LID
}

// Encode returns the request as a MAD.
func (q Request) Encode() []byte {
	b := newMAD(methodGet, q.TID)
	if q.LID != 0 {
		return encodeNode(b, hw.NodeRecord{LID: q.LID})
	}
	record := b[offRecord:]
	copy(record[offDGID:], q.DGID[:])
	copy(record[offSGID:], q.SGID[:])
	record[offPathCount] = reversible | 1
	binary.BigEndian.PutUint16(record[offPKey:], uint16(q.PKey))
	return b
}

// DecodeRequest reads a request, which must name a LID, or both GIDs and the P_Key.
func DecodeRequest(b []byte) (Request, error) {
	if err := checkHeader(b, methodGet); err != nil {
		return Request{}, err
	}
	if attributeOf(b) == attrNodeRecord {
		n, err := decodeNode(b)
		return Request{TID: tidOf(b), LID: n.LID}, err
	}
	const needed = maskDGID | maskSGID | maskPKey
	if mask := binary.BigEndian.Uint64(b[offMask:]); mask&needed != needed {
		return Request{}, fmt.Errorf("%w: component mask %#x lacks a GID or the P_Key", ErrMalformed, mask)
	}
	p, err := decodePath(b)
	if err != nil {
		return Request{}, err
	}
	return Request{TID: tidOf(b), SGID: p.SGID, DGID: p.DGID, PKey: p.PKey}, nil
}

// A Response answers a Request. It has a path or a node only with StatusOK.
type Response struct {
	TID    TID
	Status Status
	Path   hw.Path
	Node   hw.NodeRecord
}

// Encode returns the response as a MAD.
func (r Response) Encode() []byte {
	b := newMAD(methodGetResp, r.TID)
	binary.BigEndian.PutUint16(b[offStatus:], uint16(r.Status))
	if r.Node.LID != 0 {
		return encodeNode(b, r.Node)
	}
	if r.Status == StatusOK {
		record := NewRecord(r.Path)
		binary.BigEndian.PutUint16(b[offRecordWords:], RecordLen/8)
		copy(b[offRecord:], record[:])
	}
	return b
}

// DecodeResponse reads a response, which may end where its contents do.
func DecodeResponse(b []byte) (Response, error) {
	if err := checkHeader(b, methodGetResp); err != nil {
		return Response{}, err
	}
	r := Response{TID: tidOf(b), Status: Status(binary.BigEndian.Uint16(b[offStatus:]))}
	if r.Status != StatusOK {
		return r, nil
	}
	var err error
	if attributeOf(b) == attrNodeRecord {
		r.Node, err = decodeNode(b)
		return r, err
	}
	if r.Path, err = decodePath(b); err != nil {
		return Response{}, err
	}
	if !r.Path.SLID.IsUnicast() || !r.Path.DLID.IsUnicast() {
		return Response{}, fmt.Errorf("%w: a path from LID %v to LID %v", ErrMalformed, r.Path.SLID, r.Path.DLID)
	}
	return r, nil
}

func newMAD(method uint8, tid TID) []byte {
	b := make([]byte, Len)
	b[offBaseVersion], b[offClass], b[offClassVersion], b[offMethod] = baseVersion, ClassSA, ClassVersion, method
	binary.BigEndian.PutUint32(b[offTID:], uint32(tid))
	binary.BigEndian.PutUint16(b[offAttribute:], attrPathRecord)
	binary.BigEndian.PutUint64(b[offMask:], requestMask)
	return b
}

func checkHeader(b []byte, method uint8) error {
	if len(b) < offRecord || len(b) > Len {
		return fmt.Errorf("%w: %d bytes", ErrMalformed, len(b))
	}
	if got, want := [4]byte(b), [4]byte{baseVersion, ClassSA, ClassVersion, method}; got != want {
		return fmt.Errorf("%w: versions, class and method are % x, not % x", ErrMalformed, got, want)
	}
	if attr := attributeOf(b); attr != attrPathRecord && attr != attrNodeRecord {
		return fmt.Errorf("%w: attribute %#x is not a PathRecord or a NodeRecord", ErrMalformed, attr)
	}
	return nil
}

func tidOf(b []byte) TID { return TID(binary.BigEndian.Uint32(b[offTID:])) }

func decodePath(b []byte) (hw.Path, error) {
	if len(b) < offRecord+RecordLen {
		return hw.Path{}, fmt.Errorf("%w: %d bytes cannot hold a PathRecord", ErrMalformed, len(b))
	}
	return (*Record)(b[offRecord:]).Path(), nil
}
