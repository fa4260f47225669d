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
		parts = add(parts, host)
	}
	patterns := make([]string, len(parts))
	for i, p := range parts {
		patterns[i] = p.String()
	}
	return strings.Join(patterns, ",")
}

func add(parts []part, host string) []part {
	stem := strings.TrimRight(host, "0123456789")
	digits := host[len(stem):]
	n, err := strconv.Atoi(digits)
	if err != nil || len(digits) > maxDigits {
		return append(parts, part{text: host})
	}
	single := span{first: n, last: n, width: len(digits)}
	if len(parts) == 0 || parts[len(parts)-1].text != stem || parts[len(parts)-1].spans == nil {
		return append(parts, part{text: stem, spans: []span{single}})
	}
	p := &parts[len(parts)-1]
	if s := &p.spans[len(p.spans)-1]; s.format(s.last+1) == digits {
		s.last++
	} else {
		p.spans = append(p.spans, single)
	}
	return parts
}

func (p part) String() string {
	ranges := make([]string, len(p.spans))
	for i, s := range p.spans {
		ranges[i] = s.format(s.first)
		if s.last > s.first {
			ranges[i] += "-" + s.format(s.last)
		}
	}
	if p.count() == 1 {
		return p.text + strings.Join(ranges, "")
	}
	return p.text + "[" + strings.Join(ranges, ",") + "]"
}
