// Package explain finds the LIDs, GIDs and GUIDs in a log, and copies it with notes after them.
package explain

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An ID is a LID, or else the GUID of a port.
type ID struct {
	LID  hw.LID  `json:"lid,omitzero"`
	GUID hw.GUID `json:"guid,omitzero"`
}

// A mention is an ID, and where it stands in a line.
type mention struct {
	ID
	start, end int
}

var (
	// A number is a LID only after a word that says so: UCX's "rlid 703" and "dlid=703",
	// the kernel's "LID 0x02bf", Open MPI's "remote_lid = 703". "invalid 5" is none.
	lidPattern = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])(?:[sdrl]|sm|src|dst|dest|rem|remote|local|peer|base|port)?lid["']?\s*[=:]?\s*((?:0x)?[0-9a-f]+)\b(\.[0-9])?`)
	gidWord    = regexp.MustCompile(`(?i)gids$`)
	// hexPattern finds candidates for the rest.
	hexPattern = regexp.MustCompile(`(?i)(?:0x)?[0-9a-f][0-9a-f:]{7,}`)
)

// find returns the mentions of a line in order. A bare run of 16 hex digits is more often a
// pointer than a GUID, so that needs the word beside it, or one of the makers.
func find(line []byte, makers []Maker) (found []mention) {
	for _, at := range lidPattern.FindAllSubmatchIndex(line, -1) {
		text := strings.ToLower(string(line[at[2]:at[3]]))
		n, err := strconv.ParseUint(text, 0, 16)
		couldBeHex := text[0] == '0' && !strings.HasPrefix(text, "0x")
		if lid := hw.LID(n); err == nil && lid.IsUnicast() && !couldBeHex && at[4] < 0 {
			found = append(found, mention{ID{LID: lid}, at[2], at[3]})
		}
	}
	for _, at := range hexPattern.FindAllIndex(line, -1) {
		start, end := at[0], at[0]+len(bytes.TrimRight(line[at[0]:at[1]], ":"))
		afterGID := gidWord.Match(line[max(0, start-len("gids")):start]) // NCCL leaves out the space
		if skipped := bytes.IndexByte(line[start:end], ':'); start > 0 && isWord(line[start-1]) && !afterGID {
			start += skipped + 1 // the end of a word, as in "dgid:fe80::1"
		}
		if start > 0 && isWord(line[start-1]) && !afterGID || end < len(line) && isWord(line[end]) {
			continue
		}
		saysGUID := bytes.Contains(bytes.ToLower(line[max(0, start-16):start]), []byte("guid"))
		if guid, isBare := guidIn(strings.ToLower(string(line[start:end]))); guid != 0 && (!isBare || saysGUID || slices.Contains(makers, MakerOf(guid))) {
			found = append(found, mention{ID{GUID: guid}, start, end})
		}
	}
	slices.SortFunc(found, func(a, b mention) int { return a.end - b.end })
	return found
}

func isWord(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// guidIn reads a GUID, a GID or IPoIB's hardware address, with or without colons.
func guidIn(text string) (guid hw.GUID, isBare bool) {
	const guidDigits, gidDigits, addrDigits = 16, 32, 2 * hw.AddrLen
	if ip, err := netip.ParseAddr(text); err == nil {
		if raw := ip.As16(); raw[0] == 0xfe { // any other prefix is far more likely an IP's
			return hw.GUID(binary.BigEndian.Uint64(raw[8:])), false
		}
		return 0, false
	}
	digits := strings.TrimPrefix(strings.ReplaceAll(text, ":", ""), "0x")
	if n := len(digits); n != guidDigits && (n != gidDigits && n != addrDigits || !strings.HasPrefix(digits[n-gidDigits:], "fe")) {
		return 0, false
	}
	n, _ := strconv.ParseUint(digits[len(digits)-guidDigits:], 16, 64)
	return hw.GUID(n), len(digits) == guidDigits && !strings.Contains(text, ":")
}

// A Maker is the first three bytes of a GUID.
type Maker uint32

// MakerOf returns a GUID's.
func MakerOf(guid hw.GUID) Maker { return Maker(guid >> 40) }
