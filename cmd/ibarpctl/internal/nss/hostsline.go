package nss

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// moduleName is the module's word in nsswitch.conf.
const moduleName = "ibarp"

// A hostsLine is the line of nsswitch.conf that lists the sources of host names.
// Its three parts together are the line's exact text.
type hostsLine struct {
	// head is the word hosts, with its colon.
	head    string
	sources []source
	// tail holds the blanks and the comment after the last source, and the line's ending.
	tail string
}

// A source is one module on the line, such as "resolve [!UNAVAIL=return]".
type source struct {
	// blanks stand before the name.
	blanks string
	// name can also be a condition in braces, in one of authselect's templates.
	name string
	// action says in brackets when the search ends at this source. It includes its own blanks, and may be empty.
	action string
}

func (s source) isCondition() bool { return strings.HasPrefix(s.name, "{") }

var (
	// glibc does not require the colon.
	hostsHead = regexp.MustCompile(`^[ \t]*hosts([ \t]*:|[ \t])`)
	// glibc ignores a line that matches this pattern but not hostsHead, though it is clearly meant as a hosts line.
	lookalikeHead = regexp.MustCompile(`^[\x{feff}\pZ\t]*(?i:hosts)[\pZ\t:]`)
	// The groups are the fields of a source.
	nextSource = regexp.MustCompile(`^([ \t]*)(\{[^}]*\}|[^\s#\[\]{]+)((?:[ \t]*\[[^\]]*\])?)`)
	sourceName = regexp.MustCompile(`^[-.\w]+$`)
	lineTail   = regexp.MustCompile(`^\s*(#|$)`)
)

// parseHostsLine returns nil for any other line of the file.
func parseHostsLine(text string) (*hostsLine, error) {
	if err := checkLineEnding(text); err != nil {
		return nil, err
	}
	head := hostsHead.FindString(text)
	if head == "" && lookalikeHead.MatchString(text) {
		return nil, errors.New(`glibc ignores this line: start it with "hosts:" in lower case, with no byte order mark before it`)
	}
	if head == "" {
		return nil, nil
	}

	line := &hostsLine{head: head, tail: text[len(head):]}
	for !lineTail.MatchString(line.tail) {
		match := nextSource.FindStringSubmatch(line.tail)
		if match == nil {
			return nil, errors.New("it has a bracket that is not closed, or that follows no source")
		}
		if !isASCII(match[0]) {
			return nil, errNotASCII
		}
		next := source{blanks: match[1], name: match[2], action: match[3]}
		if !next.isCondition() && !sourceName.MatchString(next.name) {
			return nil, fmt.Errorf("%q is not the name of a source", next.name)
		}
		line.sources = append(line.sources, next)
		line.tail = line.tail[len(match[0]):]
	}
	return line, nil
}

func (l *hostsLine) String() string {
	text := l.head
	for _, s := range l.sources {
		text += s.blanks + s.name + s.action
	}
	return text + l.tail
}

// words returns the sources as a person would list them.
func (l *hostsLine) words() string {
	var words []string
	for _, s := range l.sources {
		words = append(words, strings.Fields(s.name+s.action)...)
	}
	return strings.Join(words, " ")
}

func isModule(s source) bool { return s.name == moduleName }

// asksDNS reports whether a source would send the zone's names to the site's DNS.
func asksDNS(s source) bool { return s.name == "dns" || s.name == "resolve" }

func (l *hostsLine) hasModule() bool { return slices.ContainsFunc(l.sources, isModule) }

// enable puts the module in its place. If the line has it once, ahead of DNS, it stays where it is.
func (l *hostsLine) enable() {
	first := slices.IndexFunc(l.sources, isModule)
	if first >= 0 {
		behindDNS := slices.ContainsFunc(l.sources[:first], asksDNS)
		repeated := slices.ContainsFunc(l.sources[first+1:], isModule)
		if !behindDNS && !repeated {
			return
		}
		l.disable()
	}
	l.insertModule(l.placeForModule())
}

// placeForModule returns the index after `files`, so that /etc/hosts can override a name.
// But the module must come before any source that could keep the zone's names from it.
func (l *hostsLine) placeForModule() int {
	for i, s := range l.sources {
		mayEndSearch := s.action != "" || s.isCondition()
		if asksDNS(s) || mayEndSearch {
			return i
		}
		if s.name == "files" {
			return i + 1
		}
	}
	return 0
}

func (l *hostsLine) insertModule(i int) {
	module := source{blanks: " ", name: moduleName}
	if i < len(l.sources) {
		// The module takes the next source's column.
		module.blanks = l.sources[i].blanks
		l.sources[i].blanks = " "
	} else if strings.HasPrefix(l.tail, "#") {
		l.tail = " " + l.tail // Newer glibcs would read the comment as part of the name.
	}
	followsAName := i > 0 && l.sources[i-1].action == ""
	if module.blanks == "" && followsAName {
		module.blanks = " "
	}
	l.sources = slices.Insert(l.sources, i, module)
}

// disable removes the module with its action, which would otherwise pass to the source before it.
func (l *hostsLine) disable() {
	for l.hasModule() {
		i := slices.IndexFunc(l.sources, isModule)
		if i+1 < len(l.sources) {
			l.sources[i+1].blanks = l.sources[i].blanks
		}
		l.sources = slices.Delete(l.sources, i, i+1)
	}
}
