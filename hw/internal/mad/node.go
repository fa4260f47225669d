package mad

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	attrNodeRecord = 0x11
	maskLID        = 1 << 0
)

// Offsets within a NodeRecord: a LID, the NodeInfo and the NodeDescription.
const (
	offNodeLID     = 0
	offPortGUID    = 24
	offPortNumber  = 40
	offDescription = 44
	nodeRecordLen  = 108
)

func encodeNode(b []byte, n hw.NodeRecord) []byte {
	binary.BigEndian.PutUint16(b[offAttribute:], attrNodeRecord)
	binary.BigEndian.PutUint64(b[offMask:], maskLID)
	record := b[offRecord:]
	binary.BigEndian.PutUint16(record[offNodeLID:], uint16(n.LID))
	binary.BigEndian.PutUint64(record[offPortGUID:], uint64(n.GUID))
	record[offPortNumber] = n.Number
	copy(record[offDescription:nodeRecordLen], n.Description)
	return b
}

func decodeNode(b []byte) (hw.NodeRecord, error) {
	if len(b) < offRecord+nodeRecordLen {
		return hw.NodeRecord{}, fmt.Errorf("%w: %d bytes cannot hold a NodeRecord", ErrMalformed, len(b))
	}
	record := b[offRecord:]
	description, _, _ := bytes.Cut(record[offDescription:nodeRecordLen], []byte{0})
	n := hw.NodeRecord{
		LID: hw.LID(binary.BigEndian.Uint16(record[offNodeLID:])), GUID: hw.GUID(binary.BigEndian.Uint64(record[offPortGUID:])),
		Number: record[offPortNumber], Description: string(description),
	}
	if !n.LID.IsUnicast() {
		return hw.NodeRecord{}, fmt.Errorf("%w: a NodeRecord of LID %v", ErrMalformed, n.LID)
	}
	return n, nil
}

func attributeOf(b []byte) uint16 { return binary.BigEndian.Uint16(b[offAttribute:]) }
