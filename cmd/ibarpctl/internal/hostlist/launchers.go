package hostlist

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// What launchers write beside a host. A count has no leading zero, so that a slip
// such as "node01 02" is not passed over.
const (
	count   = `(?:0|[1-9]\d{0,5})`
	cores   = count + `(?:[-:]` + count + `){0,2}`
	setting = `[A-Za-z][\w-]*=.*`
	// An adapter is told by its driver's name, since any other word may be a host.
	adapter = `(?:mlx\d_|hfi1_|mthca|qib|hca|ib[ops]\d)\w+`
)

var (
	isCores   = regexp.MustCompile(`^` + cores + `$`).MatchString
	isSetting = regexp.MustCompile(`^` + setting + `$`).MatchString

	// Open MPI's rank files have "rank 0=node02 slot=1".
	rankPrefix = regexp.MustCompile(`^\s*rank\s+\d+=`)
	// Grid Engine's lines have a host, its slots, a queue and a binding.
	gridEngineLine = regexp.MustCompile(`^\s*(\S+)\s+\d+\s+(?:\S+@\S+(?:\s+\S+)?|\S+\s+(?:UNDEFINED|<NULL>|\d+,\d+(?::\d+,\d+)*))\s*$`)
	// LSF's bjobs prints "4*node02:2*node03".
	lsfList = regexp.MustCompile(`(?:^|:)` + count + `\*[A-Za-z]`)
	// An entry is a host as in ann@node02, 4*node02, node02*4, node02/0*4, node02:4:mlx5_0 or node02:ppn=4.
	entry = regexp.MustCompile(`^(?:[A-Za-z_][\w.-]*@|` + count + `\*)?([^:/*@=]+)(?:[*/]` + cores + `|:(?:` + count + `|` + adapter + `|` + setting + `))*$`)
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func lines(text string) []string { return strings.Split(lineEnds.Replace(text), "\n") }

// patternsIn returns a line's hosts, without what launchers write beside them. A
// word that is neither is returned too, for the caller to refuse.
func patternsIn(line string) (patterns []string) {
	if strings.Contains(line, "=") {
		line = rankPrefix.ReplaceAllString(closeUpSettings(line), "")
	}
	if strings.ContainsAny(line, "@<,") || strings.Contains(line, "UNDEFINED") {
		line = gridEngineLine.ReplaceAllString(line, "$1")
	}
	afterHost := false
	for _, word := range splitOutsideBrackets(line, unicode.IsSpace) {
		// The 4 of "node3,4" may be meant as node4, unlike that of "node3 4" or "node3/0,4".
		mayBeCores := afterHost
		for _, piece := range piecesOf(word) {
			if afterHost && isSetting(piece) || mayBeCores && isCores(piece) {
				mayBeCores = true
				continue
			}
			pattern := hostIn(piece)
			patterns = append(patterns, pattern)
			afterHost, mayBeCores = !isCores(pattern), pattern != piece
		}
	}
	return patterns
}

// closeUpSettings makes one word of "slots = 4".
func closeUpSettings(line string) string {
	sides := strings.Split(line, "=")
	for i := range sides {
		sides[i] = strings.TrimSpace(sides[i])
	}
	return strings.Join(sides, "=")
}

// piecesOf splits at commas, LSF's colons and PBS's plus signs. A leading plus is
// Open MPI's, and names no host.
func piecesOf(word string) (pieces []string) {
	for _, item := range splitOutsideBrackets(word, func(c rune) bool { return c == ',' }) {
		colon, plus := strings.Contains(item, "*") && lsfList.MatchString(item), item[0] != '+'
		pieces = append(pieces, splitOutsideBrackets(item, func(c rune) bool { return c == ':' && colon || c == '+' && plus })...)
	}
	return pieces
}

func hostIn(piece string) string {
	if !strings.ContainsAny(piece, ":/*@") {
		return piece
	}
	if _, err := query.Parse(piece); err == nil {
		return piece // IPv6 addresses and GUIDs have colons of their own
	}
	if match := entry.FindStringSubmatch(piece); match != nil && strings.Trim(match[1], "0123456789") != "" {
		return match[1]
	}
	return piece
}

func splitOutsideBrackets(text string, separates func(rune) bool) (pieces []string) {
	start, inside := -1, false
	for i, c := range text {
		inside = (inside || c == '[') && c != ']'
		switch ends := !inside && separates(c); {
		case ends && start >= 0:
			pieces, start = append(pieces, text[start:i]), -1
		case !ends && start < 0:
			start = i
		}
	}
	if start >= 0 {
		pieces = append(pieces, text[start:])
	}
	return pieces
}
