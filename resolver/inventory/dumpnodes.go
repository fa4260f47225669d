package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file reads the default and grouped forms of ibnetdiscover's output. Each node has
// some KEY=VALUE lines, a line of its own, and a line for each port that has a cable:
//
//	sysimgguid=0x2c9030008a25d
//	Ca  2 "H-0002c9030008a25a"  # "node02 HCA-1"
//	[1](2c9030008a25b)  "S-0002c90200400000"[7]  # lid 552 lmc 0 "leaf1" lid 3 4xEDR
//
//	Switch  36 "S-0002c90200400000"  # "leaf1" enhanced port 0 lid 3 lmc 0
//	[19]  "S-0002c90200500000"[2]  # "spine1" lid 4 4xEDR

// nodeHeaders are the keys of the KEY=VALUE lines.
var nodeHeaders = []string{"vendid", "devid", "sysimgguid", "caguid", "switchguid", "rtguid"}

// parseNodeHeader reports whether a line is one of the KEY=VALUE lines before a node, and reads it if so.
func (p *dumpParser) parseNodeHeader(line string) bool {
	start := line[:min(len(line), len("sysimgguid="))]
	key, _, found := strings.Cut(start, "=")
	if !found || !isOneOf(key, nodeHeaders...) {
		return false
	}
	p.current = endText{}
	if isOneOf(key, "sysimgguid") {
		value, _, _ := strings.Cut(line[len(start):], "#")
		p.systemImage, _ = hw.ParseGUID(strings.TrimSpace(value)) // One that cannot be read is unknown.
	}
	return true
}

// parseAdapter reads an adapter's own line. The fields before its # are in p.fields.
func (p *dumpParser) parseAdapter(line string) error {
	p.current = endText{} // Even if this line is bad, the ports that follow are not the last node's.
	kind, guidText := cutNodeID(strings.Trim(p.fields[2], `"`))
	guid, err := hw.ParseGUID(guidText)
	if kind != adapterNode || err != nil {
		return errNotDump
	}
	_, comment, _ := strings.Cut(line, "#")
	_, description, _ := splitAtQuotes(comment)
	p.current = endText{kind: adapterNode, nodeGUID: guid, systemImage: p.systemImage, description: description}
	p.systemImage = 0
	return nil
}

// parseSwitch reads the line of a switch or a router. The fields before its # are in p.fields.
func (p *dumpParser) parseSwitch(kind nodeKind, line string) {
	_, guid := cutNodeID(strings.Trim(p.fields[2], `"`))
	_, comment, _ := strings.Cut(line, "#")
	_, description, rest := splitAtQuotes(comment)
	p.fields = fields(p.fields, rest)
	p.current = endText{kind: kind, guid: guid, description: description, lid: lidAmong(p.fields)}
	p.systemImage = 0
	if kind == switchNode {
		p.addSwitch(&p.current) // A router's GUIDs and LIDs are those of its ports.
	}
}

// cutNodeID splits an ID such as S-0002c90200400000.
func cutNodeID(id string) (kind nodeKind, guid string) {
	letter, guid, _ := strings.Cut(id, "-")
	switch {
	case isOneOf(letter, "h"):
		return adapterNode, guid
	case isOneOf(letter, "s"):
		return switchNode, guid
	case isOneOf(letter, "r"):
		return routerNode, guid
	}
	return unknownNode, ""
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

// lidAmong returns the word after "lid", or "".
func lidAmong(words []string) string {
	i := slices.IndexFunc(words, func(word string) bool { return isOneOf(word, "lid") })
	if i < 0 || i+1 == len(words) {
		return ""
	}
	return words[i+1]
}

// parsePortOfNode reads the line of one port of the current node.
func (p *dumpParser) parsePortOfNode(lineNumber int, line string) error {
	ends, comment, _ := strings.Cut(line, "#")
	number, ends, _ := strings.Cut(ends[1:], "]")
	if number == "" || !isNumber(number) || !strings.Contains(ends, `"`) {
		return errNotDump
	}
	nearText, farID, farText := splitAtQuotes(ends)
	nearComment, farDescription, farComment := splitAtQuotes(comment)

	if p.current.kind != switchNode && !strings.Contains(comment, `"`) {
		farComment = "" // The line is cut short, and the LID in it is that of the near end.
	}

	link := linkText{near: p.current}
	link.near.number = number
	link.far.kind, link.far.guid = cutNodeID(farID)
	link.far.number = enclosed(farText, "[", "]")
	link.far.description = farDescription
	p.fields = fields(p.fields, farComment)
	link.far.lid = lidAmong(p.fields)
	if len(p.fields) > 2 {
		// The comment ends like: lid 3 4xEDR.
		link.width, link.speed = cutWidth(p.fields[2])
	}
	if p.current.kind == switchNode {
		p.addSwitchPort(&link)
		return nil
	}
	if !strings.Contains(nearText, "(") {
		return nil // It is the port of a switch whose own line is missing.
	}

	link.near.guid = enclosed(nearText, "(", ")")
	p.fields = fields(p.fields, nearComment)
	link.near.lid = lidAmong(p.fields)
	if p.current.kind == routerNode {
		p.addSwitchPort(&link)
		return nil
	}
	// The word "lmc" must follow the LID. Otherwise the line may have been cut in the middle of the number.
	if link.near.lid == "" || len(p.fields) < 3 {
		return fmt.Errorf("port %s has no LID after its #", number)
	}
	p.hasLink = true
	return p.addAdapterPort(lineNumber, &link)
}

// enclosed returns what stands between the first opening bracket of a text and the next closing one.
func enclosed(text, opening, closing string) string {
	_, rest, _ := strings.Cut(text, opening)
	inside, _, _ := strings.Cut(rest, closing)
	return inside
}

// cutWidth splits a text such as 4xEDR.
func cutWidth(text string) (width, speed string) {
	i := strings.IndexAny(text, "xX")
	if i < 0 {
		return "", ""
	}
	return text[:i], text[i+1:]
}
