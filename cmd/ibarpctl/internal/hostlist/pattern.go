package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	maxNameLen = 255
	maxDigits  = 9
)

// A part is some text, and the numbers in the brackets after it, if any. The pattern r[1-2]n[1,5] has two parts.
type part struct {
	text  string
	spans []span
}

// A span is a range of numbers, padded with zeros to a width.
type span struct{ first, last, width int }

func (s span) format(n int) string { return fmt.Sprintf("%0*d", s.width, n) }

// expand returns a pattern's hosts, if there is room for them. It counts
// them before it makes any, so that a mistyped range fails at once.
func expand(pattern string, room int) ([]string, error) {
	parts, err := parsePattern(pattern)
	if err != nil {
		return nil, err
	}
	count := 1
	shortestName := 0
	for _, p := range parts {
		count *= p.count()
		if count > room {
			return nil, ErrTooMany
		}
		shortestName += len(p.text)
		if len(p.spans) > 0 {
			shortestName++
		}
	}
	if shortestName > maxNameLen {
		return nil, fmt.Errorf("its names are longer than %d bytes", maxNameLen)
	}
	names := []string{""}
	for _, p := range parts {
		names = p.extend(names)
	}
	return names, nil
}

func parsePattern(pattern string) ([]part, error) {
	var parts []part
	for pattern != "" {
		text, rest, opened := strings.Cut(pattern, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, errors.New("its brackets do not match")
		}
		p := part{text: text}
		if opened {
			for item := range strings.SplitSeq(ranges, ",") {
				s, err := parseSpan(strings.TrimSpace(item))
				if err != nil {
					return nil, err
				}
				p.spans = append(p.spans, s)
			}
		}
		parts = append(parts, p)
		pattern = rest
	}
	return parts, nil
}

// parseSpan reads "7" or "008-011".
func parseSpan(text string) (span, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 31)
	last, lastErr := strconv.ParseUint(to, 10, 31)
	areNumbers := firstErr == nil && lastErr == nil
	if !areNumbers || first > last || len(from) > maxDigits {
		return span{}, fmt.Errorf("%.40q is not a number or a rising range", text)
	}
	return span{first: int(first), last: int(last), width: len(from)}, nil
}

// count returns the number of texts that a part stands for. It stops just above
// MaxHosts, so that the product of several counts cannot overflow.
func (p part) count() int {
	if len(p.spans) == 0 {
		return 1
	}
	count := 0
	for _, s := range p.spans {
		count = min(count+s.last-s.first+1, MaxHosts+1)
	}
	return count
}

// extend appends each of the part's texts to each of the given starts of names.
func (p part) extend(starts []string) []string {
	var names []string
	for _, start := range starts {
		if len(p.spans) == 0 {
			names = append(names, start+p.text)
		}
		for _, s := range p.spans {
			for n := s.first; n <= s.last; n++ {
				names = append(names, start+p.text+s.format(n))
			}
		}
	}
	return names
}
