package mad

import (
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Kind says what a Request asks for.
type Kind uint8

const (
	// PathToGID asks for one reversible path from SGID to DGID, in the partition PKey.
	PathToGID Kind = iota
	// PathToLID asks for one reversible path from SGID to LID, in any partition.
	PathToLID
	// NodeAtLID asks for the NodeRecord of the port that has LID.
	NodeAtLID
	// PathTable asks for one reversible path from SGID to each port in the partition PKey.
	PathTable
)

// A Request is a query of the SA. Its Kind says which of the other fields count.
type Request struct {
	TID  TID
	Kind Kind
	SGID hw.GID
	DGID hw.GID
	PKey hw.PKey
	LID  hw.LID
}

// Encode returns the request as a MAD.
func (q Request) Encode() []byte {
	if q.Kind == NodeAtLID {
		h := header{method: methodGet, tid: q.TID, attribute: attrNodeRecord, mask: maskNodeLID}
		return h.encode(encodeNode(hw.NodeRecord{LID: q.LID}))
	}

	h := header{method: methodGet, tid: q.TID, attribute: attrPathRecord}
	var record Record
	copy(record[offSGID:], q.SGID[:])
	record[offPathCount] = reversible | 1
	switch q.Kind {
	case PathToLID:
		h.mask = maskPathToLID
		binary.BigEndian.PutUint16(record[offDLID:], uint16(q.LID))
	case PathTable:
		h.method = methodGetTable
		h.mask = maskPathTable
		binary.BigEndian.PutUint16(record[offPKey:], uint16(q.PKey))
	default:
		h.mask = maskPathToGID
		copy(record[offDGID:], q.DGID[:])
		binary.BigEndian.PutUint16(record[offPKey:], uint16(q.PKey))
	}
	return h.encode(record[:])
}

// DecodeRequest reads a request, which must be of one of the known kinds.
func DecodeRequest(b []byte) (Request, error) {
	h, err := decodeHeader(b, methodGet, methodGetTable)
	if err != nil {
		return Request{}, err
	}
	isForTable := h.method == methodGetTable
	if isForTable && (h.attribute != attrPathRecord || h.mask != maskPathTable) {
		return Request{}, fmt.Errorf("%w: a table of attribute %#x by component mask %#x", ErrMalformed, h.attribute, h.mask)
	}
	if h.attribute == attrNodeRecord {
		node, err := decodeNode(b[offRecord:])
		if err != nil {
			return Request{}, err
		}
		return Request{TID: h.tid, Kind: NodeAtLID, LID: node.LID}, nil
	}

	path, err := decodePath(b[offRecord:])
	if err != nil {
		return Request{}, err
	}
	switch {
	case isForTable:
		return Request{TID: h.tid, Kind: PathTable, SGID: path.SGID, PKey: path.PKey}, nil
	case h.mask.has(maskSGID | maskDGID | maskPKey):
		return Request{TID: h.tid, Kind: PathToGID, SGID: path.SGID, DGID: path.DGID, PKey: path.PKey}, nil
	case h.mask.has(maskSGID | maskDLID):
		return Request{TID: h.tid, Kind: PathToLID, SGID: path.SGID, LID: path.DLID}, nil
	default:
		return Request{}, fmt.Errorf("%w: component mask %#x lacks the source, the destination or the P_Key", ErrMalformed, h.mask)
	}
}
