package inventory

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A dumpParser reads the output of ibnetdiscover. In the default and grouped
// forms, an adapter's ports follow its own line:
//
//	Ca  2 "H-0002c9030008a25a"  # "node02 HCA-1"
//	[1](2c9030008a25b)  "S-0002c90200400000"[7]  # lid 552 lmc 0 "leaf1" lid 3 4xEDR
//
// With -p, each port has one line:
//
//	CA  552  1 0x0002c9030008a25b 4x EDR - SW  3  7 0x0002c90200400000 ( 'node02 HCA-1' - 'leaf1' )
//
// What switches and routers say of their neighbours is passed over.
type dumpParser struct {
	file   *file
	fields []string
	// current is the adapter whose ports come next. It is zero where there is none.
	current adapter
	// inRouter is set among a router's ports, which look like an adapter's.
	inRouter bool
	// sockets has an entry for each of file.ports.
	sockets []socket
	// lines counts those that are no comment, and linked is set once a port has had a peer.
	lines  int
	linked bool
}

type adapter struct {
	description string
	id          hw.GUID // zero with -p
}

// A socket is a numbered port of an adapter.
type socket struct {
	adapter
	number uint8
}

var (
	errNotDump  = errors.New("not a line of ibnetdiscover")
	nodeHeaders = []string{"vendid", "devid", "sysimgguid", "caguid", "switchguid", "rtguid"}
)

func newDumpParser(f *file) parser {
	f.ports = make([]portLine, 0, f.lines)
	return &dumpParser{file: f, sockets: make([]socket, 0, f.lines)}
}

func (p *dumpParser) parseLine(number int, line string) error {
	if p.lines++; line[0] == '[' {
		return p.parsePortOfNode(number, line)
	}
	if key, _, ok := strings.Cut(line[:min(len(line), len("sysimgguid="))], "="); ok && slices.Contains(nodeHeaders, strings.ToLower(key)) {
		p.current, p.inRouter = adapter{}, false
		return nil
	}
	// Descriptions are quoted, and may hold anything.
	head, _, _ := strings.Cut(line, "'")
	const upToTheLink = 7
	p.fields = firstFields(p.fields, head, upToTheLink)
	if len(p.fields) < 2 {
		return errNotDump
	}
	is := func(i int, word string) bool { return strings.EqualFold(p.fields[i], word) }
	switch numbered := isNumber(p.fields[1]); {
	case is(0, "ca") && len(p.fields) == 3:
		return p.parseAdapter(line)
	case is(0, "ca"):
		return p.parsePortOfList(number, line[len(head):])
	case numbered && (is(0, "switch") || is(0, "sw") || is(0, "rt")):
		p.current, p.inRouter = adapter{}, true
	case numbered && is(0, "chassis"), is(0, "non-chassis"), is(0, "dr") && is(1, "path"):
	default:
		return errNotDump
	}
	return nil
}

func (p *dumpParser) parseAdapter(line string) error {
	p.current, p.inRouter = adapter{}, false // even if it fails, the ports that follow are not the last adapter's
	id, isAdapter := strings.CutPrefix(strings.ToLower(strings.Trim(p.fields[2], `"`)), "h-")
	guid, err := hw.ParseGUID(id)
	if !isAdapter || err != nil {
		return errNotDump
	}
	_, comment, _ := strings.Cut(line, "#")
	_, description, _ := strings.Cut(comment, `"`)
	p.current = adapter{id: guid, description: description[:max(0, strings.LastIndexByte(description, '"'))]}
	return nil
}

func (p *dumpParser) parsePortOfNode(number int, line string) error {
	link, comment, _ := strings.Cut(line, "#")
	port, link, _ := strings.Cut(link[1:], "]")
	if port == "" || !isNumber(port) || !strings.Contains(link, `"`) {
		return errNotDump
	}
	link, hasGUID := strings.CutPrefix(strings.TrimSpace(link), "(")
	if !hasGUID || p.inRouter {
		return nil // a switch's ports share its GUID
	}
	guid, _, _ := strings.Cut(link, ")")

	var rate hw.Rate
	if p.fields = fields(p.fields, comment[strings.LastIndexByte(comment, '"')+1:]); len(p.fields) > 2 {
		width, speed, _ := strings.Cut(strings.ToUpper(p.fields[2]), "X")
		rate = linkRate(width, speed)
	}
	own, _, _ := strings.Cut(comment, `"`)
	if p.fields = fields(p.fields, own); len(p.fields) < 3 || !strings.EqualFold(p.fields[0], "lid") {
		return fmt.Errorf("port %s has no LID after its #", port)
	}
	p.linked = true
	return p.addPort(number, p.current, port, guid, p.fields[1], rate)
}

// parsePortOfList takes the line's fields up to its descriptions, and the rest as text.
func (p *dumpParser) parsePortOfList(number int, descriptions string) error {
	p.current = adapter{}
	description, ok := firstQuoted(descriptions)
	if !ok || len(p.fields) < 6 {
		return errNotDump
	}
	p.linked = p.linked || slices.Contains(p.fields[6:], "-")
	lid, port, guid, width, speed := p.fields[1], p.fields[2], p.fields[3], p.fields[4], p.fields[5]
	return p.addPort(number, adapter{description: description}, port, guid, lid, linkRate(strings.TrimSuffix(strings.ToLower(width), "x"), speed))
}

// firstQuoted returns A from 'A' - 'B', or from 'A' alone. A may hold quotes of its own.
func firstQuoted(s string) (string, bool) {
	last := strings.LastIndexByte(s, '\'')
	if last < 1 {
		return "", false
	}
	for i := 1; i < last; i++ {
		if s[i] == '\'' && strings.HasPrefix(strings.TrimLeft(s[i+1:], " \t"), "-") {
			return s[1:i], true
		}
	}
	return s[1:last], true
}

func (p *dumpParser) addPort(number int, a adapter, portText, guidText, lidText string, rate hw.Rate) error {
	port, err := strconv.ParseUint(portText, 10, 8)
	if err != nil {
		return fmt.Errorf("%q is not a port number", portText)
	}
	guid, err := hw.ParseGUID(guidText)
	if err != nil {
		return err
	}
	if guid == 0 {
		return fmt.Errorf("port %d has no GUID yet", port)
	}
	lid, err := hw.ParseLID(lidText)
	if err != nil {
		return err
	}
	if !lid.IsUnicast() {
		lid = 0
	}
	p.sockets = append(p.sockets, socket{a, uint8(port)})
	p.file.ports = append(p.file.ports, portLine{
		number: int32(number), gid: hw.NewGID(hw.DefaultPrefix, guid), lid: lid, rate: rate, discovered: true,
	})
	return nil
}

// namePorts names the ports after their descriptions, once all are known, and
// returns the number that stay unnamed.
func (p *dumpParser) namePorts() (unnamed int) {
	repeated := p.repeatedDescriptions()
	for i, s := range p.sockets {
		port := &p.file.ports[i]
		if !repeated[s.description] {
			port.name = describedHost(s.description)
		}
		if port.name == "" {
			unnamed++
		}
	}
	return unnamed
}

// repeatedDescriptions finds the descriptions that two adapters have. With -p,
// which does not identify adapters, a port number that comes twice shows it.
func (p *dumpParser) repeatedDescriptions() map[string]bool {
	repeated := map[string]bool{}
	firstSeen, laterPorts := map[string]int{}, map[socket]hw.GID{}
	mayRecur := p.recurring()
	for i, s := range p.sockets {
		if !mayRecur(i) {
			continue
		}
		s.description = string(appendFolded(nil, s.description))
		p.sockets[i] = s
		first, seen := firstSeen[s.description]
		if !seen {
			firstSeen[s.description] = i
			continue
		}
		gid := p.file.ports[i].gid
		other, known := laterPorts[s]
		if s == p.sockets[first] {
			other, known = p.file.ports[first].gid, true
		}
		if s.id != p.sockets[first].id || known && other != gid {
			repeated[s.description] = true
		}
		laterPorts[s] = gid
	}
	return repeated
}

// recurring returns a test that holds for each socket whose description another has too, and for few
// besides. Most are alone, and its counters are far quicker to reach than a map of them all.
func (p *dumpParser) recurring() func(socket int) bool {
	const countersEach = 8
	seed, slots, counts := maphash.MakeSeed(), make([]uint32, len(p.sockets)), make([]uint8, countersEach*len(p.sockets))
	var folded []byte
	for i, s := range p.sockets {
		folded = appendFolded(folded[:0], s.description)
		slots[i] = uint32(maphash.Bytes(seed, folded) % uint64(len(counts)))
	}
	for _, slot := range slots {
		counts[slot] = min(2, counts[slot]+1)
	}
	return func(socket int) bool { return counts[slots[socket]] > 1 }
}

// appendFolded appends a description in lower case, with one space after each word.
func appendFolded(b []byte, description string) []byte {
	for word := range strings.FieldsSeq(description) {
		for _, r := range word {
			b = utf8.AppendRune(b, unicode.ToLower(r))
		}
		b = append(b, ' ')
	}
	return b
}

// laneRates gives the nominal rate of one lane, in Mb/s.
var laneRates = map[string]hw.Rate{
	"SDR": 2500, "DDR": 5000, "QDR": 10000, "FDR10": 10000, "FDR": 14000,
	"EDR": 25000, "HDR": 50000, "NDR": 100000, "XDR": 200000,
}

// linkRate turns a width and a speed, such as 4 and EDR, into a rate, or zero.
func linkRate(width, speed string) hw.Rate {
	lanes, err := strconv.ParseUint(width, 10, 4)
	if err != nil {
		return 0
	}
	return hw.Rate(lanes) * laneRates[strings.ToUpper(speed)]
}
