package inventory

import "strings"

// This file reads the output of ibnetdiscover -p, in which each port has one line:
//
//	CA  552  1 0x0002c9030008a25b 4x EDR - SW  3  7 0x0002c90200400000 ( 'node02 HCA-1' - 'leaf1' )
//
// Each end of the link has a kind, a LID, a port number and a GUID. The line of a port
// that has no cable lacks the dash and the far end.

// These are the positions of a line's fields.
const (
	nearEndField = 0
	widthField   = 4
	speedField   = 5
	dashField    = 6
	farEndField  = 7
	fieldsOfEnd  = 4
)

// parseAdapterInList reads an adapter's line. The fields before its descriptions are in p.fields.
func (p *dumpParser) parseAdapterInList(number int, descriptions string) error {
	p.current = endText{}
	link, ok := cutListLine(p.fields, descriptions)
	if !ok {
		return errNotDump
	}
	if len(p.fields) > dashField && p.fields[dashField] == "-" {
		p.hasLink = true
	}
	return p.addAdapterPort(number, &link)
}

func (p *dumpParser) parseSwitchInList(kind nodeKind, descriptions string) {
	p.current = endText{kind: kind}
	if link, ok := cutListLine(p.fields, descriptions); ok {
		p.addSwitchPort(&link)
	}
}

// isSwitchToAdapter quickly finds most lines about a switch's cable to an adapter, which are a third of a dump.
func isSwitchToAdapter(line string) bool {
	return strings.HasPrefix(line, "SW ") && strings.Contains(line, "- CA ")
}

func cutListLine(fields []string, descriptions string) (linkText, bool) {
	near, far, ok := cutDescriptions(descriptions)
	if !ok || len(fields) <= speedField {
		return linkText{}, false
	}
	link := linkText{
		near:  endInList(fields[nearEndField:], near),
		width: strings.TrimSuffix(strings.ToLower(fields[widthField]), "x"),
		speed: fields[speedField],
	}
	if len(fields) >= farEndField+fieldsOfEnd {
		link.far = endInList(fields[farEndField:], far)
	}
	return link, true
}

func endInList(fields []string, description string) endText {
	return endText{kind: kindOf(fields[0]), lid: fields[1], number: fields[2], guid: fields[3], description: description}
}

// cutDescriptions returns A and B from 'A' - 'B', or A from 'A' alone. Either may hold quotes of its own.
func cutDescriptions(text string) (near, far string, ok bool) {
	last := strings.LastIndexByte(text, '\'')
	if last < 1 {
		return "", "", false
	}
	for i := 1; i < last; i++ {
		if text[i] != '\'' {
			continue
		}
		rest, hasDash := strings.CutPrefix(strings.TrimSpace(text[i+1:last]), "-")
		if hasDash {
			_, far, _ = strings.Cut(rest, "'")
			return text[1:i], far, true
		}
	}
	return text[1:last], "", true
}
