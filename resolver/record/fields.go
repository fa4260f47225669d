package record

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// MaxTXTLen is the most that a TXT string holds (RFC 1035, section 3.3).
const MaxTXTLen = 255

// ErrOtherFormat marks a record of another kind or version. Readers skip those.
var ErrOtherFormat = errors.New("record of another format")

type unsigned interface{ ~uint8 | ~uint16 | ~uint32 }

func appendKey(b []byte, key string) []byte {
	return append(append(append(b, ' '), key...), '=')
}

// The next three are not one generic function, because a call through a type
// parameter would move the caller's buffer to the heap.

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

func appendNumber[T unsigned](b []byte, key string, n T) []byte {
	return strconv.AppendUint(appendKey(b, key), uint64(n), 10)
}

func appendKnownNumber[T unsigned](b []byte, key string, n T) []byte {
	if n == 0 {
		return b
	}
	return appendNumber(b, key, n)
}

// appendName percent-encodes a name, since Linux allows nearly any byte in one.
// A field that would need more than room bytes is left out: half a name could
// be some other interface's.
func appendName(b []byte, key, name string, room int) []byte {
	const hexDigits = "0123456789ABCDEF"
	start := len(b)
	b = appendKey(b, key)
	for i := range len(name) {
		if c := name[i]; isPlain(c) {
			b = append(b, c)
		} else {
			b = append(b, '%', hexDigits[c>>4], hexDigits[c&0xf])
		}
	}
	if name == "" || len(b)-start > room {
		return b[:start]
	}
	return b
}

// appendRemote adds what a port's own host says of it, as far as that ends within limit.
func appendRemote(b []byte, device string, number uint8, rate hw.Rate, limit int) []byte {
	b = appendName(b, "rdev", device, limit-len(b))
	b = within(limit, b, appendKnownNumber(b, "rport", number))
	if rate != 0 {
		b = within(limit, b, rate.AppendTo(appendKey(b, "rate")))
	}
	return b
}

func appendSource(b []byte, ip netip.Addr, limit int) []byte {
	if !ip.IsValid() {
		return b
	}
	return within(limit, b, ip.WithZone("").AppendTo(appendKey(b, "src")))
}

// within returns longer, unless that passes the limit.
func within(limit int, b, longer []byte) []byte {
	if len(longer) > limit {
		return b
	}
	return longer
}

func isPlain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
}

// appendIPs lists as many IPs as fit in room bytes.
func appendIPs(b []byte, ips []netip.Addr, room int) []byte {
	limit, separator := len(b)+room, " ip="
	for _, ip := range ips {
		if !ip.IsValid() {
			continue
		}
		longer := ip.WithZone("").AppendTo(append(b, separator...))
		if len(longer) > limit {
			break
		}
		b, separator = longer, ","
	}
	return b
}

// parseFields checks a record's format, and calls set with each later field.
func parseFields(txt, format string, set func(key, value string) error) error {
	first, rest, _ := strings.Cut(txt, " ")
	if first != format {
		return fmt.Errorf("%w: it does not start with %s", ErrOtherFormat, format)
	}
	for field := range strings.SplitSeq(rest, " ") {
		key, value, _ := strings.Cut(field, "=")
		if err := set(key, value); err != nil {
			return fmt.Errorf("%s record, field %s: %w", format, key, err)
		}
	}
	return nil
}

func parseNumber[T unsigned](s string) (T, error) {
	highest := ^T(0)
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil || n > uint64(highest) {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", s, uint64(highest))
	}
	return T(n), nil
}

func parseName(s string) (string, error) { return url.PathUnescape(s) }

func parseIPs(s string) ([]netip.Addr, error) {
	var ips []netip.Addr
	for text := range strings.SplitSeq(s, ",") {
		ip, err := parseIP(text)
		if err != nil {
			return nil, err
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

func parseIP(s string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address", s)
	}
	return ip, nil
}

func errMissing(format, key string) error { return fmt.Errorf("%s record has no %s", format, key) }
