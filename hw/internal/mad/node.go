package mad

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Offsets within a NodeRecord, which holds a LID, the NodeInfo and the NodeDescription.
const (
	offNodeLID     = 0
	offNodeType    = 6
	offPortGUID    = 24
	offPortNumber  = 40
	offDescription = 44
	nodeRecordLen  = 108
)

func encodeNode(node hw.NodeRecord) []byte {
	record := make([]byte, nodeRecordLen)
	binary.BigEndian.PutUint16(record[offNodeLID:], uint16(node.LID))
	record[offNodeType] = uint8(node.Type)
	binary.BigEndian.PutUint64(record[offPortGUID:], uint64(node.GUID))
	record[offPortNumber] = node.Number
	copy(record[offDescription:], node.Description)
	return record
}

func decodeNode(record []byte) (hw.NodeRecord, error) {
	if len(record) < nodeRecordLen {
		return hw.NodeRecord{}, fmt.Errorf("%w: %d bytes cannot hold a NodeRecord", ErrMalformed, len(record))
	}
	description, _, _ := bytes.Cut(record[offDescription:nodeRecordLen], []byte{0})
	node := hw.NodeRecord{
		GUID:        hw.GUID(binary.BigEndian.Uint64(record[offPortGUID:])),
		LID:         hw.LID(binary.BigEndian.Uint16(record[offNodeLID:])),
		Number:      record[offPortNumber],
		Type:        hw.NodeType(record[offNodeType]),
		Description: string(description),
	}
	if !node.LID.IsUnicast() {
		return hw.NodeRecord{}, fmt.Errorf("%w: a NodeRecord of LID %v", ErrMalformed, node.LID)
	}
	return node, nil
}
