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
}

// A format makes the parser for one kind of file.
type format func(*file) parser

// formats has the strictest first, since a line counts for the first whose parser takes it.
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
	// enoughVotes lines in one format settle it, whatever strays came before.
	enoughVotes = 32
	// maxStrays lines in no format, with none in any, settle that too.
	maxStrays = 10000
)

// detect finds the format that most of the first lines are in.
func detect(text string) (format, error) {
	b := newBallot()
	if err := eachLine(text, b.count); err != nil {
		return nil, err
	}
	switch {
	case b.refusal != nil:
		return nil, b.refusal
	case b.lines == 0:
		// This is also how a file looks while a slow command is writing it.
		return nil, errors.New("the file is empty; if it is meant to be, put a # comment in it")
	case b.votes[b.leader] == 0 && b.strays > 0:
		return nil, fmt.Errorf("not in a known format (hosts, ibnetdiscover, ip neigh or ibacm_hosts.data): %s",
			printable(b.firstStray))
	}
	return formats[b.leader], nil
}

// A ballot counts the lines that each format takes.
type ballot struct {
	parsers       [len(formats)]parser
	votes         [len(formats)]int
	leader        int
	lines, strays int
	firstStray    string
	refusal       error
}

func newBallot() *ballot {
	b := new(ballot)
	for i, form := range formats {
		b.parsers[i] = form(new(file))
	}
	return b
}

// count takes one line, and reports whether more are needed.
func (b *ballot) count(number int, line string) bool {
	b.lines++
	if isComment(line) {
		return true
	}
	for _, l := range lookalikes {
		if b.votes[b.leader] == 0 && l.line.MatchString(line) {
			b.refusal = errors.New(l.reason)
			return false
		}
	}
	for i, p := range b.parsers {
		if err := p.parseLine(number, line); err == nil || errors.As(err, new(badAliasError)) {
			if b.votes[i]++; b.votes[i] > b.votes[b.leader] {
				b.leader = i
			}
			return b.votes[i] < enoughVotes
		}
	}
	if b.strays++; b.strays == 1 {
		b.firstStray = fmt.Sprintf("line %d is %q", number, line)
	}
	return b.strays < maxStrays
}
