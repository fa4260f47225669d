package linux

import (
	"encoding/binary"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// The "local service" of rdma_netlink.h.
const (
	lsGroup       = 3       // RDMA_NL_GROUP_LS
	lsResolvePath = 4 << 10 // RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE
	lsFlagError   = 0x0100

	lsDeviceNameLen = 64
	offLSPort       = 64
	offLSUse        = 65
	lsHeaderLen     = 68

	lsUseAll            = 0
	lsUseUnidirectional = 1
	lsUseGMP            = 2

	lsAttrPathRecord   = 1
	lsAttrServiceID    = 3
	lsAttrDGID         = 4
	lsAttrSGID         = 5
	lsAttrTrafficClass = 6
	lsAttrPKey         = 7
	lsAttrQoSClass     = 8
	lsAttrMandatory    = 1 << 13

	// IB_PATH_GMP, IB_PATH_PRIMARY and IB_PATH_BIDIRECTIONAL: one path for every purpose.
	lsPathFlags = 1<<0 | 1<<1 | 1<<3 | 1<<5
)

const (
	declineMalformed      reason = "malformed"
	declineUnidirectional reason = "unidirectional"
	declineQoS            reason = "qos"
	declineUnsupported    reason = "unsupported"
	declineUnconfirmed    reason = "unconfirmed"
	declineBusy           reason = "busy"
)

// A kernelQuery is the kernel's request for a path.
type kernelQuery struct {
	hw.PathQuery
	serviceID uint64
}

// parseKernelQuery returns a reason for each query that a cached path does not answer.
func parseKernelQuery(body []byte) (kernelQuery, reason) {
	if len(body) < lsHeaderLen {
		return kernelQuery{}, declineMalformed
	}
	q, why := parseKernelAttrs(body[lsHeaderLen:])
	q.Port = hw.PortID{Device: unix.ByteSliceToString(body[:lsDeviceNameLen]), Number: body[offLSPort]}
	switch use := body[offLSUse]; {
	case why == declineMalformed:
		return q, why
	case use == lsUseUnidirectional:
		// These are IPoIB's. It keeps an answer for good, so one stale answer would cut a peer off.
		return q, declineUnidirectional
	case use != lsUseAll && use != lsUseGMP, q.SGID.IsZero(), q.DGID.IsZero(), q.PKey == 0:
		return q, declineUnsupported
	}
	return q, why
}

func parseKernelAttrs(b []byte) (q kernelQuery, why reason) {
	attrs, err := netlink.NewAttributeDecoder(b)
	if err != nil {
		return q, declineMalformed
	}
	var classes uint16
	for attrs.Next() {
		switch attrs.Type() &^ lsAttrMandatory {
		case lsAttrServiceID:
			q.serviceID = attrs.Uint64()
		case lsAttrDGID:
			attrs.Do(gidInto(&q.DGID))
		case lsAttrSGID:
			attrs.Do(gidInto(&q.SGID))
		case lsAttrPKey:
			q.PKey = hw.PKey(attrs.Uint16())
		case lsAttrTrafficClass:
			classes |= uint16(attrs.Uint8())
		case lsAttrQoSClass:
			classes |= attrs.Uint16()
		default:
			if attrs.Type()&lsAttrMandatory != 0 {
				why = declineUnsupported
			}
		}
	}
	switch {
	case attrs.Err() != nil:
		return q, declineMalformed
	case classes != 0:
		return q, declineQoS
	}
	return q, why
}

func gidInto(gid *hw.GID) func([]byte) error {
	return func(b []byte) error {
		if len(b) != len(gid) {
			return unix.EINVAL
		}
		*gid = hw.GID(b)
		return nil
	}
}

// answerTo holds one ib_path_rec_data: flags, four reserved bytes and the record.
func answerTo(request netlink.Header, q kernelQuery, path hw.Path) netlink.Message {
	record := mad.NewRecord(path)
	record.SetServiceID(q.serviceID)
	b := binary.NativeEndian.AppendUint16(nil, unix.SizeofNlAttr+8+mad.RecordLen)
	b = binary.NativeEndian.AppendUint16(b, lsAttrPathRecord)
	b = binary.NativeEndian.AppendUint32(b, lsPathFlags)
	b = binary.NativeEndian.AppendUint32(b, 0)
	return netlink.Message{Header: netlink.Header{Type: request.Type, Sequence: request.Sequence}, Data: append(b, record[:]...)}
}

// refusalOf makes the kernel ask the SA itself, at once.
func refusalOf(request netlink.Header) netlink.Message {
	return netlink.Message{Header: netlink.Header{Type: request.Type, Sequence: request.Sequence, Flags: lsFlagError}}
}
