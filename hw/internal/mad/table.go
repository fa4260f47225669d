package mad

import (
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A table travels in several datagrams, by the reliable multi-packet protocol (RMPP). The kernel
// at each end does that work. A program sees one long MAD: one header, and then all the records.

// segmentLen is how many bytes of records one datagram carries.
const segmentLen = Len - offRecord

// Datagrams returns how many datagrams carry a table of so many paths.
func Datagrams(paths int) int { return max(1, (paths*RecordLen+segmentLen-1)/segmentLen) }

func (r Response) encodeTable() []byte {
	h := header{method: methodGetTableResp, status: r.Status, tid: r.TID, attribute: attrPathRecord, mask: maskPathTable}
	b := h.encode(nil)[:offRecord]
	if len(r.Table) > 0 {
		binary.BigEndian.PutUint16(b[offRecordWords:], RecordLen/wordLen)
	}
	for _, path := range r.Table {
		record := NewRecord(path)
		b = append(b, record[:]...)
	}
	return b
}

// decodeTable reads the records of a response to GetTable.
func decodeTable(h header, b []byte) (Response, error) {
	response := Response{TID: h.tid, IsTable: true}
	if h.attribute != attrPathRecord {
		return Response{}, fmt.Errorf("%w: a table of attribute %#x", ErrMalformed, h.attribute)
	}
	stride := wordLen * int(binary.BigEndian.Uint16(b[offRecordWords:]))
	if stride == 0 {
		return response, nil // This is how an SA sends an empty table.
	}
	if stride < RecordLen {
		return Response{}, fmt.Errorf("%w: a table whose records have %d bytes", ErrMalformed, stride)
	}

	records := b[offRecord:]
	count := len(records) / stride
	if count > hw.MaxTablePaths {
		response.Status = StatusTooManyRecords
		return response, nil
	}
	response.Table = make([]hw.Path, 0, count)
	for i := range count {
		path := (*Record)(records[i*stride:]).Path()
		// An SA without RMPP pads its one datagram with zeros, which read as paths that have no LIDs.
		if hasLIDs(path) {
			response.Table = append(response.Table, path)
		}
	}
	return response, nil
}
