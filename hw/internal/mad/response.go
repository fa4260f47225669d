package mad

import (
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Status says whether the SA could answer a request.
type Status uint16

// These are the statuses that a client tells apart.
const (
	StatusOK          Status = 0
	StatusBusy        Status = 0x0001
	StatusNoResources Status = 0x0100
	StatusInvalid     Status = 0x0200
	StatusNoRecords   Status = 0x0300
	// StatusTooManyRecords is also what DecodeResponse makes of a table with more than hw.MaxTablePaths.
	StatusTooManyRecords Status = 0x0400
	StatusInvalidGID     Status = 0x0500
)

// A Response answers a Request. With StatusOK it has a path, a node or a table.
type Response struct {
	TID    TID
	Status Status
	Path   hw.Path
	Node   hw.NodeRecord
	// IsTable tells an empty table from none.
	IsTable bool
	Table   []hw.Path
}

// Encode returns the response as a MAD.
func (r Response) Encode() []byte {
	if r.IsTable {
		return r.encodeTable()
	}
	h := header{method: methodGetResp, status: r.Status, tid: r.TID, attribute: attrPathRecord, mask: maskPathToGID}
	if r.Status != StatusOK {
		return h.encode(nil)
	}
	if r.Node.LID != 0 {
		h.attribute = attrNodeRecord
		h.mask = maskNodeLID
		return h.encode(encodeNode(r.Node))
	}
	record := NewRecord(r.Path)
	b := h.encode(record[:])
	binary.BigEndian.PutUint16(b[offRecordWords:], RecordLen/wordLen)
	return b
}

// DecodeResponse reads a response. An SA need not pad it to the full size of a MAD.
func DecodeResponse(b []byte) (Response, error) {
	h, err := decodeHeader(b, methodGetResp, methodGetTableResp)
	if err != nil {
		return Response{}, err
	}
	if h.status != StatusOK {
		return Response{TID: h.tid, Status: h.status, IsTable: h.method == methodGetTableResp}, nil
	}
	if h.method == methodGetTableResp {
		return decodeTable(h, b)
	}
	if h.attribute == attrNodeRecord {
		node, err := decodeNode(b[offRecord:])
		if err != nil {
			return Response{}, err
		}
		return Response{TID: h.tid, Node: node}, nil
	}

	path, err := decodePath(b[offRecord:])
	if err != nil {
		return Response{}, err
	}
	if !hasLIDs(path) {
		return Response{}, fmt.Errorf("%w: a path from LID %v to LID %v", ErrMalformed, path.SLID, path.DLID)
	}
	return Response{TID: h.tid, Path: path}, nil
}

func hasLIDs(path hw.Path) bool { return path.SLID.IsUnicast() && path.DLID.IsUnicast() }
