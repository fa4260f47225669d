package hostlist

import (
	"strconv"
	"strings"
)

// Fold writes hosts as one list, in the same order. It joins neighbours that
// differ only in a number at their end.
func Fold(hosts []string) string {
	var parts []part
	for _, host := range hosts {
		next := partOf(host)
		if len(parts) > 0 && parts[len(parts)-1].canTake(next) {
			parts[len(parts)-1].take(next.spans[0])
		} else {
			parts = append(parts, next)
		}
	}
	patterns := make([]string, len(parts))
	for i, p := range parts {
		patterns[i] = p.String()
	}
	return strings.Join(patterns, ",")
}

// partOf splits a host into its text and the number at its end, if it has one.
func partOf(host string) part {
	text := strings.TrimRight(host, "0123456789")
	digits := host[len(text):]
	n, err := strconv.Atoi(digits)
	if err != nil || len(digits) > maxDigits {
		return part{text: host}
	}
	return part{text: text, spans: []span{{first: n, last: n, width: len(digits)}}}
}

func (p part) canTake(next part) bool {
	return p.text == next.text && len(p.spans) > 0 && len(next.spans) > 0
}

// take adds one number to a part. It extends the last span if the number continues that.
func (p *part) take(number span) {
	last := &p.spans[len(p.spans)-1]
	if last.format(last.last+1) == number.format(number.first) {
		last.last++
	} else {
		p.spans = append(p.spans, number)
	}
}

func (p part) String() string {
	ranges := make([]string, len(p.spans))
	for i, s := range p.spans {
		ranges[i] = s.format(s.first)
		if s.last > s.first {
			ranges[i] += "-" + s.format(s.last)
		}
	}
	numbers := strings.Join(ranges, ",")
	if p.count() == 1 {
		return p.text + numbers
	}
	return p.text + "[" + numbers + "]"
}
