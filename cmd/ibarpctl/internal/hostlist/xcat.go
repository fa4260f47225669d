package hostlist

import (
	"regexp"
	"slices"
	"strings"
)

// numberOrText splits a name into its numbers and the texts between them.
var numberOrText = regexp.MustCompile(`\d+|\D+`)

// RangeAsPattern turns one of xCAT's ranges, such as node05-node07, into the pattern node[05-07].
// It reports false unless the text is two names that differ in one rising number.
//
// A host can have such a name too. So [Expand] and [Read] leave a range as it is if it has
// no dot, and their caller should expand it only if there is no such host.
func RangeAsPattern(text string) (string, bool) {
	// The two names have equally many hyphens, so the middle one stands between them.
	words := strings.Split(text, "-")
	if len(words)%2 != 0 || len(text) > 2*maxNameLen {
		return "", false
	}
	half := len(words) / 2
	first := numberOrText.FindAllString(strings.Join(words[:half], "-"), -1)
	last := numberOrText.FindAllString(strings.Join(words[half:], "-"), -1)
	if len(first) != len(last) || len(first) < 2 {
		return "", false
	}

	i := 0
	for i < len(first) && strings.EqualFold(first[i], last[i]) {
		i++
	}
	if i == len(first) || !slices.EqualFunc(first[i+1:], last[i+1:], strings.EqualFold) {
		return "", false
	}
	numbers := first[i] + "-" + last[i]
	if _, err := parseSpan(numbers); err != nil {
		return "", false
	}
	first[i] = "[" + numbers + "]"
	return strings.Join(first, ""), true
}
