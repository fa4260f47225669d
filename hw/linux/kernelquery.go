package linux

import (
	"encoding/binary"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// These describe the "local service" of rdma_netlink.h.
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

var declineReasons = []reason{declineMalformed, declineUnidirectional, declineQoS, declineUnsupported, declineUnconfirmed, declineBusy}

// A kernelQuery is the kernel's request for a path.
type kernelQuery struct {
	hw.PathQuery
	serviceID uint64
}

// isAnsweredBy reports whether a path is the one that was asked for, and has all that the kernel needs.
func (q kernelQuery) isAnsweredBy(path hw.Path) bool {
	isAskedFor := path.SGID == q.SGID && path.DGID == q.DGID && path.PKey.Partition() == q.PKey.Partition()
	hasMTU := path.MTU != 0 || path.MTUCode != 0
	hasRate := path.Rate != 0 || path.RateCode != 0
	return isAskedFor && hasMTU && hasRate
}

// parseKernelQuery reads a query. If a cached path cannot answer it, it also returns the reason to decline it.
func parseKernelQuery(body []byte) (kernelQuery, reason) {
	if len(body) < lsHeaderLen {
		return kernelQuery{}, declineMalformed
	}
	q, why := parseKernelAttrs(body[lsHeaderLen:])
	if why == declineMalformed {
		return q, why
	}
	q.Port = hw.PortID{Device: unix.ByteSliceToString(body[:lsDeviceNameLen]), Number: body[offLSPort]}

	use := body[offLSUse]
	if use == lsUseUnidirectional {
		// These queries are IPoIB's. It keeps an answer for good, so one stale answer would cut a peer off.
		return q, declineUnidirectional
	}
	isKnownUse := use == lsUseAll || use == lsUseGMP
	isComplete := !q.SGID.IsZero() && !q.DGID.IsZero() && q.PKey != 0
	if !isKnownUse || !isComplete {
		return q, declineUnsupported
	}
	return q, why
}

// parseKernelAttrs reads a query's attributes. Its reason is as for parseKernelQuery.
func parseKernelAttrs(b []byte) (q kernelQuery, why reason) {
	attrs, err := netlink.NewAttributeDecoder(b)
	if err != nil {
		return q, declineMalformed
	}
	// classes is not zero if the query has a traffic class or a QoS class.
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

// gidInto returns a function that decodes an attribute into a GID.
func gidInto(gid *hw.GID) func([]byte) error {
	return func(b []byte) error {
		if len(b) != len(gid) {
			return unix.EINVAL
		}
		*gid = hw.GID(b)
		return nil
	}
}

// answerTo returns a reply with one attribute, an ib_path_rec_data. That holds flags, four reserved bytes and the record.
func answerTo(request netlink.Header, q kernelQuery, path hw.Path) netlink.Message {
	record := mad.NewRecord(path)
	record.SetServiceID(q.serviceID)
	b := binary.NativeEndian.AppendUint16(nil, unix.SizeofNlAttr+8+mad.RecordLen)
	b = binary.NativeEndian.AppendUint16(b, lsAttrPathRecord)
	b = binary.NativeEndian.AppendUint32(b, lsPathFlags)
	b = binary.NativeEndian.AppendUint32(b, 0)
	return netlink.Message{Header: netlink.Header{Type: request.Type, Sequence: request.Sequence}, Data: append(b, record[:]...)}
}

// refusalOf returns a reply that makes the kernel ask the SA itself, at once.
func refusalOf(request netlink.Header) netlink.Message {
	return netlink.Message{Header: netlink.Header{Type: request.Type, Sequence: request.Sequence, Flags: lsFlagError}}
}
