package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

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
// The parser skips the lines of switches and routers.
type dumpParser struct {
	file *file
	// fields is reused for each line.
	fields []string
	// current is the adapter whose ports come next. It is zero if there is none.
	current adapter
	// inSwitch is set among the ports of a switch or a router. A router's ports look like an adapter's.
	inSwitch bool
	// adapterPorts has an entry for each of file.ports.
	adapterPorts []adapterPort
	// hasLines is set once there has been a line that is not a comment.
	hasLines bool
	// hasLink is set once an adapter's port has had a cable to another node.
	hasLink bool
}

var (
	errNotDump = errors.New("not a line of ibnetdiscover")
	// nodeHeaders are the keys of the KEY=VALUE lines that come before each node.
	nodeHeaders = []string{"vendid", "devid", "sysimgguid", "caguid", "switchguid", "rtguid"}
)

func newDumpParser(f *file) parser {
	f.ports = make([]portLine, 0, f.lines)
	return &dumpParser{file: f, adapterPorts: make([]adapterPort, 0, f.lines)}
}

func (p *dumpParser) parseLine(number int, line string) error {
	p.hasLines = true
	if line[0] == '[' {
		return p.parsePortOfNode(number, line)
	}
	if isNodeHeader(line) {
		p.endNode()
		return nil
	}

	// With -p the descriptions are in single quotes, and may hold anything.
	head, _, _ := strings.Cut(line, "'")
	const fieldsUpToDash = 7
	p.fields = firstFields(p.fields, head, fieldsUpToDash)
	if len(p.fields) < 2 {
		return errNotDump
	}
	kind := p.fields[0]
	switch {
	case isOneOf(kind, "ca") && len(p.fields) == 3:
		return p.parseAdapter(line)
	case isOneOf(kind, "ca"):
		return p.parsePortOfList(number, line[len(head):])
	case isOneOf(kind, "switch", "sw", "rt") && isNumber(p.fields[1]):
		p.endNode()
		p.inSwitch = true
		return nil
	case isHeadingOrProgress(kind, p.fields[1]):
		return nil
	}
	return errNotDump
}

func (p *dumpParser) finish() {
	p.file.unnamedPorts = namePorts(p.file.ports, p.adapterPorts)
	if p.hasLines && !p.hasLink {
		p.file.noFabric = errors.New("no port with a link, as when the cable of the host that ran ibnetdiscover is out")
	}
}

// isOneOf ignores letter case.
func isOneOf(word string, choices ...string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(word, choice) })
}

func isNodeHeader(line string) bool {
	start := line[:min(len(line), len("sysimgguid="))]
	key, _, found := strings.Cut(start, "=")
	return found && isOneOf(key, nodeHeaders...)
}

// isHeadingOrProgress reports whether a line's first two words are those of a heading
// of the grouped form, or of a line that shows the discovery's progress.
func isHeadingOrProgress(first, second string) bool {
	isHeading := isOneOf(first, "non-chassis") || (isOneOf(first, "chassis") && isNumber(second))
	isProgress := isOneOf(first, "dr") && isOneOf(second, "path")
	return isHeading || isProgress
}

// endNode makes sure that the ports which follow are not taken for the last node's.
func (p *dumpParser) endNode() {
	p.current = adapter{}
	p.inSwitch = false
}

// parseAdapter reads a line such as: Ca 2 "H-0002c9030008a25a" # "node02 HCA-1".
func (p *dumpParser) parseAdapter(line string) error {
	p.endNode()
	id := strings.ToLower(strings.Trim(p.fields[2], `"`))
	guidText, isAdapter := strings.CutPrefix(id, "h-")
	guid, err := hw.ParseGUID(guidText)
	if !isAdapter || err != nil {
		return errNotDump
	}
	_, comment, _ := strings.Cut(line, "#")
	_, description, _ := splitAtQuotes(comment)
	p.current = adapter{guid: guid, description: description}
	return nil
}

// splitAtQuotes splits a text at its first and its last double quote. What is between them may hold more quotes.
func splitAtQuotes(text string) (before, quoted, after string) {
	before, rest, found := strings.Cut(text, `"`)
	if !found {
		return text, "", text
	}
	last := strings.LastIndexByte(rest, '"')
	if last < 0 {
		return before, "", rest
	}
	return before, rest[:last], rest[last+1:]
}

// A portText has the fields of one port, as they stand in a dump.
type portText struct{ number, guid, lid, width, speed string }

// parsePortOfNode reads a port's line in the default or grouped form.
func (p *dumpParser) parsePortOfNode(number int, line string) error {
	link, comment, _ := strings.Cut(line, "#")
	portNumber, link, _ := strings.Cut(link[1:], "]")
	if portNumber == "" || !isNumber(portNumber) || !strings.Contains(link, `"`) {
		return errNotDump
	}
	link, hasGUID := strings.CutPrefix(strings.TrimSpace(link), "(")
	if !hasGUID || p.inSwitch {
		return nil // A switch's ports have no GUIDs of their own.
	}
	port := portText{number: portNumber}
	port.guid, _, _ = strings.Cut(link, ")")

	// The comment is like: lid 552 lmc 0 "leaf1" lid 3 4xEDR.
	ours, _, theirs := splitAtQuotes(comment)
	p.fields = fields(p.fields, ours)
	if len(p.fields) < 3 || !isOneOf(p.fields[0], "lid") {
		return fmt.Errorf("port %s has no LID after its #", portNumber)
	}
	port.lid = p.fields[1]
	p.fields = fields(p.fields, theirs)
	if len(p.fields) > 2 {
		port.width, port.speed, _ = strings.Cut(strings.ToUpper(p.fields[2]), "X")
	}
	p.hasLink = true
	return p.addPort(number, p.current, port)
}

// parsePortOfList reads an adapter's line of ibnetdiscover -p. The line's first fields are in p.fields.
func (p *dumpParser) parsePortOfList(number int, descriptions string) error {
	p.current = adapter{}
	description, ok := firstDescription(descriptions)
	if !ok || len(p.fields) < 6 {
		return errNotDump
	}
	if slices.Contains(p.fields[6:], "-") {
		p.hasLink = true
	}
	port := portText{
		lid:    p.fields[1],
		number: p.fields[2],
		guid:   p.fields[3],
		width:  strings.TrimSuffix(strings.ToLower(p.fields[4]), "x"),
		speed:  p.fields[5],
	}
	return p.addPort(number, adapter{description: description}, port)
}

// firstDescription returns A from 'A' - 'B', or from 'A' alone. A may hold quotes of its own.
func firstDescription(text string) (string, bool) {
	last := strings.LastIndexByte(text, '\'')
	if last < 1 {
		return "", false
	}
	for i := 1; i < last; i++ {
		if text[i] == '\'' && strings.HasPrefix(strings.TrimLeft(text[i+1:], " \t"), "-") {
			return text[1:i], true
		}
	}
	return text[1:last], true
}

func (p *dumpParser) addPort(lineNumber int, a adapter, text portText) error {
	portNumber, err := strconv.ParseUint(text.number, 10, 8)
	if err != nil {
		return fmt.Errorf("%q is not a port number", text.number)
	}
	guid, err := hw.ParseGUID(text.guid)
	if err != nil {
		return err
	}
	if guid == 0 {
		return fmt.Errorf("port %d has no GUID yet", portNumber)
	}
	lid, err := hw.ParseLID(text.lid)
	if err != nil {
		return err
	}
	if !lid.IsUnicast() {
		lid = 0
	}
	p.adapterPorts = append(p.adapterPorts, adapterPort{adapter: a, number: uint8(portNumber)})
	p.file.ports = append(p.file.ports, portLine{
		number:   int32(lineNumber),
		gid:      hw.NewGID(hw.DefaultPrefix, guid),
		lid:      lid,
		rate:     linkRate(text.width, text.speed),
		fromDump: true,
	})
	return nil
}

// laneRates gives the nominal rate of one lane, in Mb/s.
var laneRates = map[string]hw.Rate{
	"SDR": 2500, "DDR": 5000, "QDR": 10000, "FDR10": 10000, "FDR": 14000,
	"EDR": 25000, "HDR": 50000, "NDR": 100000, "XDR": 200000,
}

// linkRate turns a width and a speed, such as 4 and EDR, into a rate. It returns zero if either is unknown.
func linkRate(width, speed string) hw.Rate {
	lanes, err := strconv.ParseUint(width, 10, 4)
	if err != nil {
		return 0
	}
	return hw.Rate(lanes) * laneRates[strings.ToUpper(speed)]
}
