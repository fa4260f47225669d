package hostlist

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// These are the parts of regular expressions for what launchers write beside a host.
const (
	// A count has no leading zero, so that a mistake such as "node01 02" is not skipped as a count.
	count = `(?:0|[1-9]\d{0,5})`
	// Cores are a count, a range such as 0-3, or a socket with its cores such as 1:0-2.
	cores   = count + `(?:[-:]` + count + `){0,2}`
	setting = `[A-Za-z][\w-]*=.*`
	// An adapter is known by its driver's name, since any other word may be a host.
	adapter = `(?:mlx\d_|hfi1_|mthca|qib|hca|ib[ops]\d)\w+`
)

var (
	isCores   = regexp.MustCompile(`^` + cores + `$`).MatchString
	isSetting = regexp.MustCompile(`^` + setting + `$`).MatchString
	isAdapter = regexp.MustCompile(`^` + adapter + `$`).MatchString
	// isLSFItem matches "node02" and "4*node02", which LSF's bjobs joins with colons.
	isLSFItem = regexp.MustCompile(`^(?:` + count + `\*)?\d*[A-Za-z][\w.,\[\]-]*$`).MatchString

	// rankPrefix starts a line of Open MPI's rank files, as in "rank 0=node02 slot=1".
	rankPrefix = regexp.MustCompile(`^\s*rank\s+\d+=`)

	// gridEngineLine has a host, its slots, a queue and a binding. Its group is the host.
	gridEngineLine = regexp.MustCompile(`^\s*(\S+)\s+\d+\s+(?:` +
		`\S+@\S+(?:\s+\S+)?` + // The queue is like all.q@node02.
		`|\S+\s+(?:UNDEFINED|<NULL>|\d+,\d+(?::\d+,\d+)*)` + // Or else the binding shows the format.
		`)\s*$`)

	// vnodeChunk is one chunk of PBS's exec_vnode, as in (node03[0]:ncpus=4+node03[1]).
	vnodeChunk = regexp.MustCompile(`\([^()\s]+\)`)

	// decoratedHost is a host with a user, a count or settings. Its group is the host.
	decoratedHost = regexp.MustCompile(`^` +
		`(?:[A-Za-z_][\w.-]*@|` + count + `\*)?` + // ann@node02, 4*node02
		`([^:/*@=()]+)` +
		`(?:[*/]` + cores + // node02*4, node02/0*4
		`|:(?:` + count + `|` + adapter + `|` + setting + `))*$`) // node02:4:mlx5_0, node02:ppn=4
)

// patternsIn returns the host patterns of a line, without what launchers write beside them.
// It also returns any word that it does not understand, for the caller to refuse.
func patternsIn(line string) []string {
	var patterns []string
	afterHost := false
	for _, word := range splitOutsideBrackets(simplifyLine(line), unicode.IsSpace) {
		// A number is a count or a core in "node3 4" and "node3/0,4". But in "node3,4" it may be meant as node4.
		mayBeCores := afterHost
		for _, item := range itemsOf(word) {
			isHostsSetting := afterHost && isSetting(item)
			if isHostsSetting || (mayBeCores && isCores(item)) {
				mayBeCores = true
				continue
			}
			pattern := withoutDecoration(item)
			afterHost = !isCores(pattern)
			mayBeCores = pattern != item
			patterns = append(patterns, expandDottedRange(pattern))
		}
	}
	return patterns
}

// simplifyLine rewrites the formats that cannot be read word by word. It looks
// for a mark of each format first, since the regular expressions are slow.
func simplifyLine(line string) string {
	if strings.Contains(line, "(") {
		line = vnodeChunk.ReplaceAllStringFunc(line, hostsOfChunk)
	}
	if strings.Contains(line, "=") {
		line = rankPrefix.ReplaceAllString(closeUpSettings(line), "")
	}
	if strings.ContainsAny(line, "@<,") || strings.Contains(line, "UNDEFINED") {
		line = gridEngineLine.ReplaceAllString(line, "$1")
	}
	return line
}

// hostsOfChunk turns (node03[0]:ncpus=4+node04) into node03+node04. Here brackets
// name a part of a host, such as one socket, and are not a range.
func hostsOfChunk(chunk string) string {
	vnodes := strings.Split(strings.Trim(chunk, "()"), "+")
	for i, vnode := range vnodes {
		if end := strings.IndexAny(vnode, "[:"); end > 0 {
			vnodes[i] = vnode[:end]
		}
	}
	return strings.Join(vnodes, "+")
}

// closeUpSettings makes one word of "slots = 4".
func closeUpSettings(line string) string {
	sides := strings.Split(line, "=")
	for i := range sides {
		sides[i] = strings.TrimSpace(sides[i])
	}
	return strings.Join(sides, "=")
}

// itemsOf splits a word at commas, at PBS's plus signs, and at LSF's colons.
func itemsOf(word string) []string {
	var items []string
	for _, text := range splitOutsideBrackets(word, is(',')) {
		switch {
		case text[0] == '+':
			items = append(items, text) // Open MPI's +n1 is relative to an allocation, and names no host.
		case isLSFList(text):
			items = append(items, strings.Split(text, ":")...)
		default:
			items = append(items, splitOutsideBrackets(text, is('+'))...)
		}
	}
	return items
}

// isLSFList reports whether a text is several hosts with colons between them, as in 4*node02:node03.
func isLSFList(text string) bool {
	if !strings.Contains(text, ":") || isTarget(text) {
		return false
	}
	for i, item := range strings.Split(text, ":") {
		// MVAPICH writes node02:mlx5_0 for one host.
		if !isLSFItem(item) || (i > 0 && isAdapter(item)) {
			return false
		}
	}
	return true
}

// isTarget reports whether a text can be looked up as it is. IPv6 addresses and GUIDs have colons of their own.
func isTarget(text string) bool {
	_, err := query.Parse(text)
	return err == nil
}

// withoutDecoration returns the host in an item such as ann@node02 or node02:4. It returns any other item unchanged.
func withoutDecoration(item string) string {
	if !strings.ContainsAny(item, ":/*@") || isTarget(item) {
		return item
	}
	match := decoratedHost.FindStringSubmatch(item)
	if match == nil || strings.Trim(match[1], "0123456789") == "" {
		return item
	}
	return match[1]
}

// expandDottedRange turns 10.0.0.2-10.0.0.5 into a pattern, and likewise a range of
// full names. Unlike node02-node05, such a text cannot be the name of one host.
func expandDottedRange(text string) string {
	if !strings.Contains(text, ".") || !strings.Contains(text, "-") {
		return text
	}
	if pattern, isRange := RangeAsPattern(text); isRange {
		return pattern
	}
	return text
}

func is(separator rune) func(rune) bool {
	return func(c rune) bool { return c == separator }
}

// splitOutsideBrackets splits a text at each separator that is not between [ and ]. It returns no empty pieces.
func splitOutsideBrackets(text string, isSeparator func(rune) bool) []string {
	var pieces []string
	start := 0
	inBrackets := false
	for i, c := range text {
		switch {
		case c == '[':
			inBrackets = true
		case c == ']':
			inBrackets = false
		case !inBrackets && isSeparator(c):
			if i > start {
				pieces = append(pieces, text[start:i])
			}
			start = i + utf8.RuneLen(c)
		}
	}
	if start < len(text) {
		pieces = append(pieces, text[start:])
	}
	return pieces
}
