package mad

import (
	"encoding/binary"
	"fmt"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file has the MADs by which a port subscribes to the SM's reports, and gets them.

// A TrapNumber is a kind of report.
type TrapNumber uint16

// These are the traps for a GID that has come into service, and for one that has gone out of it.
const (
	TrapInService    TrapNumber = 64
	TrapOutOfService TrapNumber = 65
)

// Offsets within an InformInfo.
const (
	offInformLIDBegin  = 16
	offInformIsGeneric = 22
	offInformSubscribe = 23
	offInformType      = 24
	offInformTrap      = 26
	offInformQPN       = 30 // This is the low byte of three.
	offInformRespTime  = 31
	offInformProducer  = 33
	informLen          = 36
)

// Offsets within a Notice.
const (
	offNoticeType = 0
	offNoticeTrap = 4
	offNoticeGID  = 16
	noticeLen     = 32
)

const (
	// noticeIsGeneric marks the traps that the specification defines, as opposed to a vendor's.
	noticeIsGeneric = 0x80
	// responseTime tells the SA to wait 4.096 µs × 2^18, which is about a second, for the answer to a report.
	responseTime = 18
	// matchAll, in every byte of a field of an InformInfo, matches any value.
	matchAll = 0xff
)

// A Subscription asks for one trap about all ports, or for an end to it.
// OpenSM accepts a subscription to one GID, but then reports nothing.
type Subscription struct {
	TID       TID
	Trap      TrapNumber
	Subscribe bool
}

// Encode returns the subscription as a MAD.
func (s Subscription) Encode() []byte {
	return header{method: methodSet, tid: s.TID, attribute: attrInformInfo}.encode(s.record())
}

// EncodeAnswer returns the SA's answer to the subscription.
func (s Subscription) EncodeAnswer(status Status) []byte {
	return header{method: methodGetResp, status: status, tid: s.TID, attribute: attrInformInfo}.encode(s.record())
}

func (s Subscription) record() []byte {
	record := make([]byte, informLen)
	copy(record[offInformLIDBegin:], []byte{matchAll, matchAll})
	copy(record[offInformType:], []byte{matchAll, matchAll})
	copy(record[offInformProducer:], []byte{matchAll, matchAll, matchAll})
	binary.BigEndian.PutUint16(record[offInformTrap:], uint16(s.Trap))
	record[offInformIsGeneric] = 1
	record[offInformQPN] = 1
	record[offInformRespTime] = responseTime
	if s.Subscribe {
		record[offInformSubscribe] = 1
	}
	return record
}

// DecodeSubscription reads a subscription.
func DecodeSubscription(b []byte) (Subscription, error) {
	h, record, err := decodeRecord(b, methodSet, attrInformInfo, informLen)
	if err != nil {
		return Subscription{}, err
	}
	trap := TrapNumber(binary.BigEndian.Uint16(record[offInformTrap:]))
	return Subscription{TID: h.tid, Trap: trap, Subscribe: record[offInformSubscribe] != 0}, nil
}

// DecodeSubscriptionAnswer reads the SA's answer to a subscription.
func DecodeSubscriptionAnswer(b []byte) (TID, Status, error) {
	h, _, err := decodeRecord(b, methodGetResp, attrInformInfo, 0)
	return h.tid, h.status, err
}

// EncodeReport returns the MAD in which the SA reports a trap.
func EncodeReport(tid TID, trap hw.Trap) []byte {
	number := TrapOutOfService
	if trap.InService {
		number = TrapInService
	}
	record := make([]byte, noticeLen)
	record[offNoticeType] = noticeIsGeneric
	binary.BigEndian.PutUint16(record[offNoticeTrap:], uint16(number))
	gid := hw.NewGID(hw.DefaultPrefix, trap.Port)
	copy(record[offNoticeGID:], gid[:])
	return header{method: methodReport, tid: tid, attribute: attrNotice}.encode(record)
}

// DecodeReport reads a report. For one that is not about a port's service, such as
// one to which another program has left the port subscribed, it returns the zero Trap.
func DecodeReport(b []byte) (hw.Trap, error) {
	_, record, err := decodeRecord(b, methodReport, attrNotice, noticeLen)
	if err != nil {
		return hw.Trap{}, err
	}
	number := TrapNumber(binary.BigEndian.Uint16(record[offNoticeTrap:]))
	isGeneric := record[offNoticeType]&noticeIsGeneric != 0
	isAboutService := number == TrapInService || number == TrapOutOfService
	if !isGeneric || !isAboutService {
		return hw.Trap{}, nil
	}
	gid := hw.GID(record[offNoticeGID:])
	return hw.Trap{Port: gid.GUID(), InService: number == TrapInService}, nil
}

// AnswerToReport returns the MAD that acknowledges a report which DecodeReport has read.
func AnswerToReport(report []byte) []byte {
	answer := make([]byte, Len)
	copy(answer, report)
	answer[offMethod] = byte(methodReportResp)
	return answer
}

// decodeRecord reads a MAD that must have one method and one attribute, and a record of at least some length.
func decodeRecord(b []byte, m method, a attribute, length int) (header, []byte, error) {
	h, err := decodeAnyHeader(b, m)
	if err != nil {
		return header{}, nil, err
	}
	if h.attribute != a || len(b) < offRecord+length {
		return header{}, nil, fmt.Errorf("%w: attribute %#x in %d bytes", ErrMalformed, h.attribute, len(b))
	}
	return h, b[offRecord:], nil
}
