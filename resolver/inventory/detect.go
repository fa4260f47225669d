package inventory

import (
	"errors"
	"fmt"
	"regexp"
)

// A parser adds the lines of one format to a file.
type parser interface {
	// parseLine takes a line that is neither blank nor a comment. After an
	// error other than a badAliasError, the line has added nothing.
	parseLine(number int, line string) error
	// finish is called after the last line.
	finish()
}

// A format makes the parser for one kind of file.
type format func(*file) parser

// formats has the strictest format first, because a line counts for the first format that can read it.
var formats = [...]format{newDumpParser, newNeighParser, newACMParser, newHostsParser}

// lookalikes are the files that people give by mistake, with what to give instead.
var lookalikes = []struct {
	line   *regexp.Regexp
	reason string
}{
	{
		regexp.MustCompile(`(?i)^(IP\s+address\s+HW\s+type\s+Flags|[0-9.]+\s+0x[0-9a-f]+\s+0x[0-9a-f]+\s+[0-9a-f]{2}:)`),
		"this is /proc/net/arp, which cuts InfiniBand addresses short: save the output of `ip neigh` instead",
	},
	{
		regexp.MustCompile(`(?i)^(Address\s+HWtype\s+HWaddress|\S+\s+\([0-9.]+\)\s+at\s)`),
		"this is the output of arp, which cuts InfiniBand addresses short: save the output of `ip neigh` instead",
	},
	{
		regexp.MustCompile(`(?i)^Ca\s+:\s+0x[0-9a-f]+\s+ports\s`),
		"this list of adapters has no port GUIDs: save the output of plain `ibnetdiscover` instead",
	},
}

const (
	// Detection ends once this many lines are in one format.
	enoughLines = 32
	// Detection also ends once this many lines are in no format.
	maxUnknownLines = 10000
)

// detect finds the format that most of a text's first lines are in.
func detect(text string) (format, error) {
	d := newDetector()
	if err := eachLine(text, d.addLine); err != nil {
		return nil, err
	}
	switch {
	case d.refusal != nil:
		return nil, d.refusal
	case d.lines == 0:
		// This is also how a file looks while a slow command is writing it.
		return nil, errors.New("the file is empty; if it is meant to be, put a # comment in it")
	case d.counts[d.best] == 0 && d.unknownLines > 0:
		return nil, fmt.Errorf("not in a known format (hosts, ibnetdiscover, ip neigh or ibacm_hosts.data): %s",
			shorten(d.firstUnknown))
	}
	return formats[d.best], nil
}

// A detector counts the lines that each format can read.
type detector struct {
	parsers [len(formats)]parser
	counts  [len(formats)]int
	// best is the format with the highest count.
	best int

	lines, unknownLines int
	firstUnknown        string
	refusal             error
}

func newDetector() *detector {
	d := new(detector)
	for i, form := range formats {
		d.parsers[i] = form(new(file))
	}
	return d
}

// addLine counts one line, and reports whether more lines are needed.
func (d *detector) addLine(number int, line string) bool {
	d.lines++
	if isComment(line) {
		return true
	}
	for _, l := range lookalikes {
		if d.counts[d.best] == 0 && l.line.MatchString(line) {
			d.refusal = errors.New(l.reason)
			return false
		}
	}
	for i, p := range d.parsers {
		if !canRead(p, number, line) {
			continue
		}
		d.counts[i]++
		if d.counts[i] > d.counts[d.best] {
			d.best = i
		}
		return d.counts[i] < enoughLines
	}
	d.unknownLines++
	if d.unknownLines == 1 {
		d.firstUnknown = fmt.Sprintf("line %d is %q", number, line)
	}
	return d.unknownLines < maxUnknownLines
}

func canRead(p parser, number int, line string) bool {
	err := p.parseLine(number, line)
	_, onlyAliasIsBad := errors.AsType[badAliasError](err)
	return err == nil || onlyAliasIsBad
}
