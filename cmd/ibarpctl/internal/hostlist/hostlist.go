// Package hostlist reads hosts as job launchers write them, and expands and folds
// lists such as node[001-512],gpu[1-4,7].
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxHosts is the most that a list may expand to.
const MaxHosts = 1_000_000

const (
	maxNameLen = 255
	maxDigits  = 9
)

var errTooMany = fmt.Errorf("it names more than %d hosts", MaxHosts)

// Expand returns the hosts of a command line in order, each once.
func Expand(args ...string) ([]string, error) {
	all := newCollection()
	for _, line := range lines(strings.Join(args, " ")) {
		for _, pattern := range patternsIn(line) {
			if _, err := all.add(pattern); err != nil {
				return nil, err
			}
		}
	}
	return all.hosts, nil
}

// A collection gathers the hosts of many patterns.
type collection struct {
	hosts []string
	// seen has both hosts and patterns: launchers repeat one for each of its cores.
	seen map[string]bool
	room int
}

func newCollection() *collection { return &collection{seen: map[string]bool{}, room: MaxHosts} }

// add returns those of a pattern's hosts that are new.
func (c *collection) add(pattern string) ([]string, error) {
	if c.seen[pattern] {
		return nil, nil
	}
	names, err := expand(pattern, c.room)
	if err != nil {
		return nil, fmt.Errorf("host list %.80q: %w", pattern, err)
	}
	before := len(c.hosts)
	for _, name := range names {
		if !c.seen[name] {
			c.seen[name], c.hosts = true, append(c.hosts, name)
		}
	}
	c.seen[pattern], c.room = true, c.room-len(names)
	return c.hosts[before:], nil
}

// A span is a run of numbers, padded with zeros to a width.
type span struct{ first, last, width int }

// A part is some text and the numbers that follow it, if any do.
type part struct {
	text  string
	spans []span
}

// expand counts the names before it makes any, so that a slip costs no time.
func expand(pattern string, room int) ([]string, error) {
	parts, err := parse(pattern)
	if err != nil {
		return nil, err
	}
	count, length := 1, 0
	for _, p := range parts {
		length += len(p.text) + min(len(p.spans), 1)
		if count *= p.count(); count > room {
			return nil, errTooMany
		}
	}
	if length > maxNameLen {
		return nil, fmt.Errorf("its names are longer than %d bytes", maxNameLen)
	}
	names := []string{""}
	for _, p := range parts {
		names = p.extend(names)
	}
	return names, nil
}

func parse(pattern string) ([]part, error) {
	var parts []part
	for pattern != "" {
		text, rest, opened := strings.Cut(pattern, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if opened != closed || strings.Contains(text, "]") {
			return nil, errors.New("its brackets do not match")
		}
		p := part{text: text}
		if opened {
			for r := range strings.SplitSeq(ranges, ",") {
				s, err := parseSpan(strings.TrimSpace(r))
				if err != nil {
					return nil, err
				}
				p.spans = append(p.spans, s)
			}
		}
		parts, pattern = append(parts, p), rest
	}
	return parts, nil
}

func parseSpan(text string) (span, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 31)
	last, lastErr := strconv.ParseUint(to, 10, 31)
	if cmp.Or(firstErr, lastErr) != nil || first > last || len(from) > maxDigits {
		return span{}, fmt.Errorf("%.40q is not a number or a rising range", text)
	}
	return span{first: int(first), last: int(last), width: len(from)}, nil
}

// count stops just above MaxHosts, so that products cannot overflow.
func (p part) count() int {
	count := 0
	for _, s := range p.spans {
		count = min(count+s.last-s.first+1, MaxHosts+1)
	}
	return max(count, 1)
}

func (p part) extend(stems []string) []string {
	var names []string
	for _, stem := range stems {
		if len(p.spans) == 0 {
			names = append(names, stem+p.text)
		}
		for _, s := range p.spans {
			for n := s.first; n <= s.last; n++ {
				names = append(names, stem+p.text+s.format(n))
			}
		}
	}
	return names
}

func (s span) format(n int) string { return fmt.Sprintf("%0*d", s.width, n) }
