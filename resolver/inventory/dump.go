package inventory

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A dumpParser reads the output of ibnetdiscover. That has two layouts: dumpnodes.go reads
// the default and grouped forms, and dumplist.go reads the output of -p. Both cut a line
// into a linkText, which this file turns into ports, switches and cables.
type dumpParser struct {
	file *file
	// fields is reused for each line.
	fields []string
	// current is the node whose ports come next. It is zero if there is none.
	current endText
	// systemImage is the system image GUID of that node, or of the one that is about to start.
	systemImage hw.GUID

	// adapterPorts has an entry for each of file.ports.
	adapterPorts []adapterPort
	// switches has the GUID of each switch so far, by its text. Many lines name the same switch.
	switches map[string]hw.GUID
	// hasLink is set once an adapter's port has had a cable to another node.
	hasLink bool
}

type nodeKind uint8

const (
	// unknownNode is the kind of a node whose own line could not be read. Its ports are taken for an adapter's.
	unknownNode nodeKind = iota
	adapterNode
	switchNode
	routerNode
)

// An endText is one end of a link, as it stands in a dump.
type endText struct {
	kind nodeKind
	// guid is the port's GUID. All ports of a switch have the switch's.
	guid, number, lid string
	description       string
	// nodeGUID is known only for an adapter, and not with -p.
	nodeGUID hw.GUID
	// systemImage is set for an adapter whose own lines give it.
	systemImage hw.GUID
}

// A linkText is a port and its cable, as they stand in a dump. If the port has no cable, far is zero.
type linkText struct {
	near, far    endText
	width, speed string
}

var errNotDump = errors.New("not a line of ibnetdiscover")

func newDumpParser(f *file, text string) parser {
	room := roomForAdapters(text)
	f.ports = make([]portLine, 0, room)
	f.wiring.cables = make([]Cable, 0, room)
	return &dumpParser{file: f, adapterPorts: make([]adapterPort, 0, room), switches: map[string]hw.GUID{}}
}

// roomForAdapters counts the adapters' lines. Most lines of a dump are about something else.
func roomForAdapters(text string) int {
	count := strings.Count(text, "\nCA ") // This is the layout of -p.
	if count == 0 {
		count = strings.Count(text, "Ca\t")
	}
	return min(1+count, maxRoom)
}

func (p *dumpParser) parseLine(number int, line string) error {
	if line[0] == '[' {
		return p.parsePortOfNode(number, line)
	}
	if p.parseNodeHeader(line) {
		return nil
	}

	// With -p the descriptions are in single quotes, and may hold anything.
	head, _, _ := strings.Cut(line, "'")
	if isSwitchToAdapter(head) {
		return nil // The adapter's own line says the same.
	}
	p.fields = fields(p.fields, head)
	if len(p.fields) < 2 {
		return errNotDump
	}
	kind := kindOf(p.fields[0])
	startsNode := len(p.fields) == 3
	switch {
	case kind == adapterNode && startsNode:
		return p.parseAdapter(line)
	case kind == adapterNode:
		return p.parseAdapterInList(number, line[len(head):])
	case kind != unknownNode && isNumber(p.fields[1]) && startsNode:
		p.parseSwitch(kind, line)
		return nil
	case kind != unknownNode && isNumber(p.fields[1]):
		p.parseSwitchInList(kind, line[len(head):])
		return nil
	case isHeadingOrProgress(p.fields[0], p.fields[1]):
		return nil
	}
	return errNotDump
}

func (p *dumpParser) finish() {
	p.file.isCommandOutput = true
	p.file.unnamedPorts = namePorts(p.file.ports, p.adapterPorts)
	if !p.hasLink {
		p.file.noFabric = errors.New("no port with a link, as when ibnetdiscover has failed, or its host's cable is out")
	}
}

func kindOf(word string) nodeKind {
	switch {
	case isOneOf(word, "ca"):
		return adapterNode
	case isOneOf(word, "switch", "sw"):
		return switchNode
	case isOneOf(word, "rt"):
		return routerNode
	}
	return unknownNode
}

// isOneOf ignores letter case.
func isOneOf(word string, choices ...string) bool {
	for _, choice := range choices {
		if len(word) == len(choice) && strings.EqualFold(word, choice) {
			return true
		}
	}
	return false
}

// isHeadingOrProgress reports whether a line's first two words are those of a heading
// of the grouped form, or of a line that shows the discovery's progress.
func isHeadingOrProgress(first, second string) bool {
	isHeading := isOneOf(first, "non-chassis") || (isOneOf(first, "chassis") && isNumber(second))
	isProgress := isOneOf(first, "dr") && isOneOf(second, "path")
	return isHeading || isProgress
}

// addAdapterPort adds the port of a host, with its cable.
func (p *dumpParser) addAdapterPort(lineNumber int, link *linkText) error {
	near := &link.near
	portNumber, err := strconv.ParseUint(near.number, 10, 8)
	if err != nil {
		return fmt.Errorf("%q is not a port number", near.number)
	}
	guid, err := hw.ParseGUID(near.guid)
	if err != nil {
		return err
	}
	if guid == 0 {
		return fmt.Errorf("port %d has no GUID yet", portNumber)
	}
	lid, err := parseUnicastLID(near.lid)
	if err != nil {
		return err
	}

	owner := adapter{description: near.description, guid: near.nodeGUID}
	p.adapterPorts = append(p.adapterPorts, adapterPort{adapter: owner, number: uint8(portNumber)})
	p.file.ports = append(p.file.ports, portLine{
		number:   int32(lineNumber),
		gid:      hw.NewGID(hw.DefaultPrefix, guid),
		lid:      lid,
		rate:     linkRate(link.width, link.speed),
		fromDump: true,
	})
	p.addCable(guid, uint8(portNumber), &link.far)
	if near.nodeGUID != 0 {
		p.addAdapterGUID(near.nodeGUID, guid)
		p.addAdapterGUID(near.systemImage, guid)
	}
	return nil
}

func (p *dumpParser) addAdapterGUID(guid, port hw.GUID) {
	if guid != 0 && guid != port {
		p.file.wiring.adapters = append(p.file.wiring.adapters, adapterGUID{guid: guid, port: port})
	}
}

// addSwitchPort adds a switch or a router, with the cable at one of its ports. No lookup of
// a host depends on these, so a field that cannot be read is not reported.
func (p *dumpParser) addSwitchPort(link *linkText) {
	guid := p.addSwitch(&link.near)
	number, err := strconv.ParseUint(link.near.number, 10, 8)
	if guid != 0 && err == nil {
		p.addCable(guid, uint8(number), &link.far)
	}
}

// addCable adds a port's cable if that leads to a switch. A cable to any other node is on that node's own line.
func (p *dumpParser) addCable(guid hw.GUID, number uint8, far *endText) {
	if far.kind != switchNode {
		return
	}
	farGUID := p.addSwitch(far)
	farNumber, err := strconv.ParseUint(far.number, 10, 8)
	if farGUID == 0 || err != nil {
		return
	}
	cable := Cable{GUID: guid, Number: number, PeerGUID: farGUID, PeerNumber: uint8(farNumber)}
	p.file.wiring.cables = append(p.file.wiring.cables, cable)
}

// addSwitch adds a switch or a router if it is new. It returns the GUID, or zero if that cannot be read.
func (p *dumpParser) addSwitch(end *endText) hw.GUID {
	if guid, known := p.switches[end.guid]; known {
		return guid
	}
	guid, err := hw.ParseGUID(end.guid)
	if err != nil || guid == 0 {
		return 0
	}
	lid, _ := parseUnicastLID(end.lid) // A LID that cannot be read is unknown.
	name := strings.Clone(SwitchName(end.description))
	p.switches[end.guid] = guid
	p.file.wiring.switches = append(p.file.wiring.switches,
		Switch{Name: name, GUID: guid, LID: lid, IsRouter: end.kind == routerNode})
	return guid
}

// parseUnicastLID returns zero for a port that has not been given a LID.
func parseUnicastLID(text string) (hw.LID, error) {
	lid, err := hw.ParseLID(text)
	if err != nil || !lid.IsUnicast() {
		return 0, err
	}
	return lid, nil
}

// laneRates gives the nominal rate of one lane, in Mb/s. The speeds of today's fabrics come first.
var laneRates = []struct {
	speed string
	rate  hw.Rate
}{
	{"NDR", 100000}, {"HDR", 50000}, {"XDR", 200000}, {"EDR", 25000},
	{"FDR", 14000}, {"FDR10", 10000}, {"QDR", 10000}, {"DDR", 5000}, {"SDR", 2500},
}

// linkRate turns a width and a speed, such as 4 and EDR, into a rate. It returns zero if either is unknown.
func linkRate(width, speed string) hw.Rate {
	lanes, err := strconv.ParseUint(width, 10, 4)
	if err != nil {
		return 0
	}
	for _, lane := range laneRates {
		if isOneOf(speed, lane.speed) {
			return hw.Rate(lanes) * lane.rate
		}
	}
	return 0
}
