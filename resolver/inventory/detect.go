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

// A format makes the parser for one kind of file. The text only tells it how much room to make.
type format func(f *file, text string) parser

// formats has the strictest format first, because a line counts for the first format that can read it.
var formats = [...]format{newDumpParser, newNeighParser, newACMParser, newHostsParser}

// dumpHeading matches the comment that ibnetdiscover prints before it has found anything.
var dumpHeading = regexp.MustCompile(`(?i)^#\s*Topology\s+file:`)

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
	if d.lines == 0 {
		// This is also how a file looks while a slow command is writing it.
		return nil, errors.New("the file is empty; if it is meant to be, put a # comment in it")
	}
	best := d.counts[d.best]
	for i, count := range d.lookalikeCounts {
		if count > 0 && count >= best {
			return nil, errors.New(lookalikes[i].refusal)
		}
	}
	switch {
	case best > 0:
		return formats[d.best], nil
	case d.unknownLines > 0:
		return nil, fmt.Errorf("not in a known format (hosts, ibnetdiscover, ip neigh or ibacm_hosts.data): %s",
			shorten(d.firstUnknown))
	case d.hasDumpHeading:
		return newDumpParser, nil
	}
	return newHostsParser, nil // The file has only comments.
}

// A detector counts the lines that each format can read.
type detector struct {
	parsers [len(formats)]parser
	counts  [len(formats)]int
	// best is the format with the highest count.
	best            int
	lookalikeCounts [len(lookalikes)]int

	lines, unknownLines int
	firstUnknown        string
	hasDumpHeading      bool
}

func newDetector() *detector {
	d := new(detector)
	for i, form := range formats {
		d.parsers[i] = form(new(file), "")
	}
	return d
}

// addLine counts one line, and reports whether more lines are needed.
func (d *detector) addLine(number int, line string) bool {
	d.lines++
	if isComment(line) {
		d.hasDumpHeading = d.hasDumpHeading || dumpHeading.MatchString(line)
		return true
	}
	for i, l := range lookalikes {
		if l.line.MatchString(line) {
			d.lookalikeCounts[i]++
			return d.lookalikeCounts[i] < enoughLines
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
