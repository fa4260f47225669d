package mad

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// RecordLen is the size of a PathRecord.
const RecordLen = 64

// Offsets within a PathRecord.
const (
	offServiceID    = 0
	offDGID         = 8
	offSGID         = 24
	offDLID         = 40
	offSLID         = 42
	offFlowAndHop   = 44
	offTrafficClass = 48
	offPathCount    = 49
	offPKey         = 50
	offSL           = 53
	offMTU          = 54
	offRate         = 55
	offLifetime     = 56
)

const (
	// reversible is a flag in the byte that holds the number of paths.
	reversible = 0x80
	// The MTU, the rate and the lifetime each share a byte with a selector. An answer's selector is "exactly".
	exactly       = 0x80
	selectedValue = 0x3f

	slMask        = 0x0f
	flowLabelMask = 0xfffff
)

// A Record is a PathRecord in its wire form.
type Record [RecordLen]byte

// NewRecord encodes a reversible path. An MTU or rate that has no code is left unknown.
func NewRecord(p hw.Path) Record {
	var r Record
	copy(r[offDGID:], p.DGID[:])
	copy(r[offSGID:], p.SGID[:])
	binary.BigEndian.PutUint16(r[offDLID:], uint16(p.DLID))
	binary.BigEndian.PutUint16(r[offSLID:], uint16(p.SLID))
	flowLabel := p.FlowLabel & flowLabelMask
	binary.BigEndian.PutUint32(r[offFlowAndHop:], flowLabel<<8|uint32(p.HopLimit))
	binary.BigEndian.PutUint16(r[offPKey:], uint16(p.PKey))
	r[offTrafficClass] = p.TrafficClass
	r[offPathCount] = reversible
	r[offSL] = p.SL & slMask
	r[offMTU] = exactly | cmp.Or(codeOf(mtus, p.MTU), p.MTUCode&selectedValue)
	r[offRate] = exactly | cmp.Or(codeOf(rates, p.Rate), p.RateCode&selectedValue)
	r[offLifetime] = exactly | p.Lifetime&selectedValue
	return r
}

// SetServiceID names the service that the path was asked for, as the SA does in its answers.
func (r *Record) SetServiceID(id uint64) { binary.BigEndian.PutUint64(r[offServiceID:], id) }

// Path decodes the record. An MTU or rate with an unknown code is zero, and its code is kept.
func (r *Record) Path() hw.Path {
	flowAndHop := binary.BigEndian.Uint32(r[offFlowAndHop:])
	p := hw.Path{
		DGID:         hw.GID(r[offDGID:]),
		SGID:         hw.GID(r[offSGID:]),
		DLID:         hw.LID(binary.BigEndian.Uint16(r[offDLID:])),
		SLID:         hw.LID(binary.BigEndian.Uint16(r[offSLID:])),
		PKey:         hw.PKey(binary.BigEndian.Uint16(r[offPKey:])),
		FlowLabel:    (flowAndHop >> 8) & flowLabelMask,
		HopLimit:     uint8(flowAndHop),
		TrafficClass: r[offTrafficClass],
		SL:           r[offSL] & slMask,
		Lifetime:     r[offLifetime] & selectedValue,
	}
	p.MTU, p.MTUCode = valueOf(mtus, r[offMTU]&selectedValue)
	p.Rate, p.RateCode = valueOf(rates, r[offRate]&selectedValue)
	return p
}

func decodePath(record []byte) (hw.Path, error) {
	if len(record) < RecordLen {
		return hw.Path{}, fmt.Errorf("%w: %d bytes cannot hold a PathRecord", ErrMalformed, len(record))
	}
	return (*Record)(record).Path(), nil
}

// These tables give the value for each code, as libibverbs' ibv_mtu and ibv_rate do. MTUs 6 and 7 are Omni-Path's.
var (
	mtus  = []hw.MTU{1: 256, 2: 512, 3: 1024, 4: 2048, 5: 4096, 6: 8192, 7: 10240}
	rates = []hw.Rate{
		2: 2_500, 3: 10_000, 4: 30_000, 5: 5_000, 6: 20_000, 7: 40_000, 8: 60_000, 9: 80_000,
		10: 120_000, 11: 14_000, 12: 56_000, 13: 112_000, 14: 168_000, 15: 25_000, 16: 100_000,
		17: 200_000, 18: 300_000, 19: 28_000, 20: 50_000, 21: 400_000, 22: 600_000, 23: 800_000,
		24: 1_200_000, 25: 1_600_000,
	}
)

// codeOf returns zero for a value that has no code.
func codeOf[T hw.MTU | hw.Rate](values []T, value T) uint8 {
	return uint8(max(slices.Index(values, value), 0))
}

// valueOf returns the value for a code or, if the table has none, the code itself.
func valueOf[T hw.MTU | hw.Rate](values []T, code uint8) (value T, unknownCode uint8) {
	if int(code) < len(values) && values[code] != 0 {
		return values[code], 0
	}
	return 0, code
}
