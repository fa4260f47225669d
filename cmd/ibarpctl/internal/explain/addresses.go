package explain

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Maker is the first three bytes of a GUID, which identify the adapter's maker.
type Maker uint32

// MakerOf returns the maker of a GUID.
func MakerOf(guid hw.GUID) Maker { return Maker(guid >> 40) }

var (
	// hexRun matches whatever could be a GUID, a GID, an IPv6 address or IPoIB's hardware address.
	hexRun = regexp.MustCompile(`(?i)(?:0x)?[0-9a-f][0-9a-f:]{4,}`)
	// dottedRun matches whatever could be an IPv4 address, and the whole of a longer text such as a version.
	dottedRun = regexp.MustCompile(`\d+(?:\.\d+){3,}`)
	// zone matches the interface after a link-local address, as in fe80::1%ib0.
	zone = regexp.MustCompile(`^%[\w.-]*\w`)
	// socketSuffix matches what programs write after an IP: NCCL's <40117>, Lustre's @o2ib1, or a port.
	socketSuffix = regexp.MustCompile(`^(?:<\d+>|@[a-z][a-z0-9]*|\]?:\d+\b)`)
)

func findIPv4(line string) []mention {
	if strings.Count(line, ".") < 3 {
		return nil // This spares most lines the regular expression, which is slow.
	}
	var found []mention
	for _, at := range dottedRun.FindAllStringIndex(line, -1) {
		start, end := at[0], at[1]
		if isWordAt(line, start-1) || isWordAt(line, end) {
			continue
		}
		ip, err := netip.ParseAddr(line[start:end])
		if err == nil && (ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast()) {
			found = append(found, mentionOfIP(ip, line, end))
		}
	}
	return found
}

// mentionOfIP puts an IP's note after any port or network that belongs to it.
func mentionOfIP(ip netip.Addr, line string, end int) mention {
	return mention{ID: ID{IP: ip}, end: end + len(socketSuffix.FindString(line[end:]))}
}

// findHex finds the GUIDs, GIDs and IPv6 addresses of a line.
func findHex(line string, makers []Maker) []mention {
	var found []mention
	for _, at := range hexRun.FindAllStringIndex(line, -1) {
		start, end, ok := wholeWord(line, at[0], at[1])
		if !ok {
			continue
		}
		text := strings.ToLower(line[start:end])
		if ip, err := netip.ParseAddr(text); err == nil {
			if m, ok := mentionOfIPv6(ip, line, end); ok {
				found = append(found, m)
			}
			continue
		}
		guid, needsEvidence := guidIn(text)
		// A bare run of hex digits is more often a pointer than a GUID.
		hasEvidence := saysGUID(line[:start]) || slices.Contains(makers, MakerOf(guid))
		if guid != 0 && (hasEvidence || !needsEvidence) {
			found = append(found, mention{ID: ID{GUID: guid}, end: end})
		}
	}
	return found
}

// wholeWord trims a run of hex digits and colons to the part that is a word by itself, if there is one.
func wholeWord(line string, runStart, runEnd int) (start, end int, ok bool) {
	start = runStart
	end = start + len(strings.TrimRight(line[start:runEnd], ":"))
	// NCCL writes "remoteGidsfe80::1", with no space.
	followsGIDs := strings.EqualFold(line[max(0, start-len("gids")):start], "gids")
	// In "interface:0x0002c9…" the run before this one has taken the 0 of the prefix.
	followsPrefix := strings.HasSuffix(line[:start], ":0x")
	if isWordAt(line, start-1) && !followsGIDs && !followsPrefix {
		// The run starts with the last letters of another word, as in "dgid:fe80::1".
		colon := strings.IndexByte(line[start:end], ':')
		if colon < 0 {
			return 0, 0, false
		}
		start += colon + 1
	}
	return start, end, !isWordAt(line, end)
}

// mentionOfIPv6 takes an address under fe00::/8 for a GID, unless it has a zone. Any other address is an IP.
func mentionOfIPv6(ip netip.Addr, line string, end int) (mention, bool) {
	gid := hw.GID(ip.As16())
	suffix := zone.FindString(line[end:])
	switch {
	case ip.IsLinkLocalUnicast() && suffix != "":
		return mentionOfIP(ip, line, end+len(suffix)), true
	case gid[0] == 0xfe:
		id := ID{GUID: gid.GUID(), MayBeIPv6: ip.IsLinkLocalUnicast()}
		return mention{ID: id, end: end}, id.GUID != 0
	}
	// Hardly any network has addresses with a first byte of zero, but names such as "abc::dead" read so.
	isInUse := gid[0] >= 0x20 && ip.IsGlobalUnicast()
	return mentionOfIP(ip, line, end), isInUse
}

// These are lengths in hex digits.
const (
	// Some tools leave out a GUID's leading zeros. Its first three bytes are never all zero.
	shortestGUID = 11
	guidDigits   = 16
	gidDigits    = 32
	addrDigits   = 2 * hw.AddrLen
)

// guidIn returns the GUID in a GUID, a GID or IPoIB's hardware address, or zero. Each may have
// colons. It also reports whether the text has no more to show for a GUID than its length.
func guidIn(text string) (guid hw.GUID, needsEvidence bool) {
	hasColons := strings.Contains(text, ":")
	digits := strings.TrimPrefix(strings.ReplaceAll(text, ":", ""), "0x")
	length := len(digits)

	isBareGUID := !hasColons && shortestGUID <= length && length <= guidDigits
	endsInGID := (length == gidDigits || length == addrDigits) && strings.HasPrefix(digits[length-gidDigits:], "fe")
	if !isBareGUID && !endsInGID && length != guidDigits {
		return 0, false
	}
	guid, _ = hw.ParseGUID(digits[max(0, length-guidDigits):]) // They are 16 hex digits at most.
	return guid, isBareGUID
}

// saysGUID reports whether the text before a number has the word "guid" near its end.
func saysGUID(before string) bool {
	const reach, longestPadding = 16, 64
	before = before[max(0, len(before)-reach-longestPadding):]
	before = strings.TrimRight(before, ". ") // Some tools pad a field's name with dots.
	near := before[max(0, len(before)-reach):]
	return strings.Contains(strings.ToLower(near), "guid")
}
