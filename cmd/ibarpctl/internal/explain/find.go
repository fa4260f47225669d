// Package explain finds the LIDs, GIDs, GUIDs and IPs in a log, and copies the log with a note after each.
package explain

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An ID is something in a log that can be looked up. One of LID, GUID and IP is set.
type ID struct {
	LID hw.LID `json:"lid,omitzero"`
	// GUID is also what a GID is looked up by.
	GUID hw.GUID    `json:"guid,omitzero"`
	IP   netip.Addr `json:"ip,omitzero"`
	// Port is the number in a text such as "LID 240 port 5". The ID then stands for that port's cable.
	Port uint8 `json:"port,omitzero"`
	// MayBeIPv6 is set for a GUID from a text that could be either a GID or a link-local IPv6 address.
	MayBeIPv6 bool `json:"-"`
}

// A mention is an ID in a line. Its note goes at the offset end.
type mention struct {
	ID
	end int
}

// A number is a LID only after a word that says so. These are some of the spellings:
//
//	rlid 703    dlid=703    remote_lid: 0x02bf    LID1:703    Lid:.....703    LID range [703, 703]
//
// The first group is the number. It is in the second group for a range, and in the third if it follows the word directly.
var lidPattern = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])` +
	`(?:[sdrl]|sm|src|dst|dest|rem|remote|local|peer|base|port)?lid(?:` +
	`(?:[12]?["']?\s*[=:]\.*\s*|[12]?\.{2,}\s*|["']?\s+)` + lidNumber +
	`|\s+range\s*\[\s*` + lidNumber + `\s*[,-]\s*\w+\s*\]` +
	`|(0x[0-9a-f]+|\d{2,})\b` +
	`)`)

const lidNumber = `((?:0x)?[0-9a-f]+)\b`

var (
	// fraction matches the rest of a number such as 2.5, which is no LID.
	fraction = regexp.MustCompile(`^\.\d`)
	// portNumber matches what follows a switch's LID or GUID in "LID:240 Port 5". Its group is the number.
	// With "port=1" a program means its own port, so that does not match.
	portNumber = regexp.MustCompile(`(?i)^,?\s+port(?::\s*|\s+)(\d{1,3})\b`)
)

// plainSpaces replaces the no-break spaces of a line that was pasted from a ticket. It keeps every offset as it was.
var plainSpaces = strings.NewReplacer("\u00a0", "  ", "\u2007", "   ", "\u202f", "   ")

// find returns the mentions of a line, in order.
func find(line []byte, makers []Maker) []mention {
	text := plainSpaces.Replace(string(line))
	found := slices.Concat(findLIDs(text), findHex(text, makers), findIPv4(text))
	for _, m := range found {
		if port, ok := portAfter(text, m); ok {
			found = append(found, port)
		}
	}
	slices.SortFunc(found, func(a, b mention) int { return a.end - b.end })
	return found
}

func findLIDs(line string) []mention {
	if !strings.Contains(strings.ToLower(line), "lid") {
		return nil // This spares most lines the regular expression, which is slow.
	}
	var found []mention
	for _, at := range lidPattern.FindAllStringSubmatchIndex(line, -1) {
		end := at[1]
		lid, ok := parseLID(matchedGroup(line, at))
		if ok && !fraction.MatchString(line[end:]) {
			found = append(found, mention{ID: ID{LID: lid}, end: end})
		}
	}
	return found
}

// matchedGroup returns the text of the one group that took part in a match.
func matchedGroup(line string, at []int) string {
	for i := 2; i < len(at); i += 2 {
		if at[i] >= 0 {
			return line[at[i]:at[i+1]]
		}
	}
	return ""
}

// parseLID refuses a number such as 0012, which may be decimal or hex.
func parseLID(text string) (hw.LID, bool) {
	text = strings.ToLower(text)
	if strings.HasPrefix(text, "0") && !strings.HasPrefix(text, "0x") {
		return 0, false
	}
	lid, err := hw.ParseLID(text)
	return lid, err == nil && lid.IsUnicast()
}

// portAfter finds the number of a port directly after a LID or a GUID.
func portAfter(line string, m mention) (mention, bool) {
	match := portNumber.FindStringSubmatch(line[m.end:])
	if match == nil || m.IP.IsValid() {
		return mention{}, false
	}
	number, err := strconv.ParseUint(match[1], 10, 8)
	m.Port = uint8(number)
	m.end += len(match[0])
	return m, err == nil && number != 0
}

// isWordAt reports whether a line has a letter or a digit at an offset, which may be outside it.
func isWordAt(line string, i int) bool {
	if i < 0 || i >= len(line) {
		return false
	}
	c := line[i]
	lower := c | 0x20
	isLetter := 'a' <= lower && lower <= 'z'
	isDigit := '0' <= c && c <= '9'
	return isLetter || isDigit
}
