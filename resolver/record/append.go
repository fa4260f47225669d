package record

import (
	"net/netip"
	"strconv"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The functions in this file each append one key=value field to a record's text.
// Those with a limit leave the field out if the buffer would grow past that length.

// MaxTXTLen is the most that a TXT string holds (RFC 1035, section 3.3).
const MaxTXTLen = 255

// maxViaField holds any Linux interface name, even if all its 15 bytes are escaped.
const maxViaField = len(" via=") + 3*15

type unsigned interface{ ~uint8 | ~uint16 | ~uint32 }

func appendKey(b []byte, key string) []byte {
	b = append(b, ' ')
	b = append(b, key...)
	return append(b, '=')
}

// The next four functions leave out an unknown value. They are not one generic function,
// because a call through a type parameter would move the caller's buffer to the heap.

func appendGID(b []byte, key string, gid hw.GID) []byte {
	if gid.IsZero() {
		return b
	}
	return gid.AppendTo(appendKey(b, key))
}

func appendQPN(b []byte, qpn hw.QPN) []byte {
	if qpn == 0 {
		return b
	}
	return qpn.AppendTo(appendKey(b, "qpn"))
}

func appendPKey(b []byte, pkey hw.PKey) []byte {
	if pkey == 0 {
		return b
	}
	return pkey.AppendTo(appendKey(b, "pkey"))
}

func appendRate(b []byte, rate hw.Rate) []byte {
	if rate == 0 {
		return b
	}
	return rate.AppendTo(appendKey(b, "rate"))
}

func appendNumber[T unsigned](b []byte, key string, n T) []byte {
	return strconv.AppendUint(appendKey(b, key), uint64(n), 10)
}

// appendKnownNumber leaves out a zero, which stands for an unknown value.
func appendKnownNumber[T unsigned](b []byte, key string, n T) []byte {
	if n == 0 {
		return b
	}
	return appendNumber(b, key, n)
}

func appendFlag(b []byte, key string, set bool) []byte {
	if !set {
		return b
	}
	return append(appendKey(b, key), '1')
}

// appendName percent-encodes a name, since Linux allows nearly any byte in one. A name
// that does not fit is left out whole, because half of it could be another interface's name.
func appendName(b []byte, key, name string, limit int) []byte {
	const hexDigits = "0123456789ABCDEF"
	if name == "" {
		return b
	}
	longer := appendKey(b, key)
	for i := range len(name) {
		c := name[i]
		if needsNoEscape(c) {
			longer = append(longer, c)
		} else {
			longer = append(longer, '%', hexDigits[c>>4], hexDigits[c&0xf])
		}
	}
	return ifItFits(longer, b, limit)
}

func needsNoEscape(c byte) bool {
	isLower := 'a' <= c && c <= 'z'
	isUpper := 'A' <= c && c <= 'Z'
	isLetter := isLower || isUpper
	isDigit := '0' <= c && c <= '9'
	isMark := c == '.' || c == '_' || c == '-'
	return isLetter || isDigit || isMark
}

func appendVia(b []byte, via string) []byte {
	return appendName(b, "via", via, len(b)+maxViaField)
}

// appendRemotePort appends the device, number and rate that a peer gives for its own port.
func appendRemotePort(b []byte, device string, number uint8, rate hw.Rate, limit int) []byte {
	b = appendName(b, "rdev", device, limit)
	b = ifItFits(appendKnownNumber(b, "rport", number), b, limit)
	return ifItFits(appendRate(b, rate), b, limit)
}

func appendSource(b []byte, ip netip.Addr, limit int) []byte {
	if !ip.IsValid() {
		return b
	}
	longer := ip.WithZone("").AppendTo(appendKey(b, "src"))
	return ifItFits(longer, b, limit)
}

// appendIPs lists as many of the IPs as fit.
func appendIPs(b []byte, ips []netip.Addr, limit int) []byte {
	separator := " ip="
	for _, ip := range ips {
		if !ip.IsValid() {
			continue
		}
		longer := ip.WithZone("").AppendTo(append(b, separator...))
		if len(longer) > limit {
			break
		}
		b = longer
		separator = ","
	}
	return b
}

// ifItFits returns longer if that is within the limit, and shorter otherwise.
func ifItFits(longer, shorter []byte, limit int) []byte {
	if len(longer) > limit {
		return shorter
	}
	return longer
}
