package record

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// ErrOtherFormat marks a record of another kind or version. A reader should skip such a record.
var ErrOtherFormat = errors.New("record of another format")

// parseFields checks that a record has the given format, and calls set with each later field.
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
	highest := uint64(^T(0))
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil || n > highest {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", s, highest)
	}
	return T(n), nil
}

// parseName undoes the percent-encoding of appendName.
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
