package inventory

import (
	"errors"
	"fmt"
	"regexp"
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
// What switches and routers say of their neighbours is passed over.
type dumpParser struct {
	file *file
	// current is the adapter whose ports come next. It is zero where there is none.
	current adapter
	// inRouter is set among a router's ports, which look like an adapter's.
	inRouter bool
	// sockets has an entry for each of file.ports.
	sockets []socket
}

type adapter struct {
	description string
	id          string // empty with -p
}

// A socket is a numbered port of an adapter.
type socket struct {
	adapter
	number string
}

var (
	adapterLine = regexp.MustCompile(`(?i)^Ca\s+\d+\s+"(H-[0-9a-f]+)"(?:\s*#\s*"(.*)")?`)
	portOfNode  = regexp.MustCompile(`(?i)^\[(\d+)\]\s*\((\w+)\)[^#]*#\s*lid\s+(\w+)\s+lmc\s`)
	portOfList  = regexp.MustCompile(`(?i)^CA\s+(\w+)\s+(\d+)\s+(0x\w+)\s+(\S+)\s+(\S+)\s[^']*'(.*?)'(?:\s+-\s+'.*'\s*\))?\s*(?:#.*)?$`)
	linkOfNode  = regexp.MustCompile(`(?i)^\s*lid\s+\d+\s+(\d+x)(\w+)`)
	nodeHeader  = regexp.MustCompile(`(?i)^(vendid|devid|sysimgguid|caguid|switchguid|rtguid)=`)
	otherNode   = regexp.MustCompile(`(?i)^(Switch|Rt)\s+\d+\s+"`)
	// filler matches switches' ports, progress lines and the headings of groups.
	filler = regexp.MustCompile(`(?i)^(\[\d+\](\[ext\s+\d+\])?\s*"[SHR]-|(SW|RT)\s+\d+\s+\d+\s+0x|DR\s+path\s|` +
		`Chassis\s+\d+($|\s+\()|Non-Chassis\s+Nodes)`)
)

func (p *dumpParser) parseLine(number int, line string) error {
	if filler.MatchString(line) {
		return nil
	}
	if nodeHeader.MatchString(line) {
		p.current, p.inRouter = adapter{}, false
		return nil
	}
	if m := portOfNode.FindStringSubmatch(line); m != nil {
		return p.parsePortOfNode(number, line, m)
	}
	if m := adapterLine.FindStringSubmatch(line); m != nil {
		p.current, p.inRouter = adapter{id: strings.ToLower(m[1]), description: m[2]}, false
		return nil
	}
	if m := portOfList.FindStringSubmatch(line); m != nil {
		return p.addPort(number, socket{adapter{description: m[6]}, m[2]}, m[3], m[1], linkRate(m[4], m[5]))
	}
	if otherNode.MatchString(line) {
		p.current, p.inRouter = adapter{}, true
		return nil
	}
	if strings.HasPrefix(strings.ToLower(line), "ca") {
		p.current = adapter{} // the ports that follow are not the last adapter's
	}
	return errors.New("not a line of ibnetdiscover")
}

func (p *dumpParser) parsePortOfNode(number int, line string, m []string) error {
	if p.inRouter {
		return nil
	}
	var rate hw.Rate
	if link := linkOfNode.FindStringSubmatch(line[strings.LastIndexByte(line, '"')+1:]); link != nil {
		rate = linkRate(link[1], link[2])
	}
	return p.addPort(number, socket{p.current, m[1]}, m[2], m[3], rate)
}

func (p *dumpParser) addPort(number int, s socket, guidText, lidText string, rate hw.Rate) error {
	guid, err := hw.ParseGUID(guidText)
	if err != nil {
		return err
	}
	if guid == 0 {
		return fmt.Errorf("port %s has no GUID yet", s.number)
	}
	lid, err := hw.ParseLID(lidText)
	if err != nil {
		return err
	}
	if !lid.IsUnicast() {
		lid = 0
	}
	s.description = strings.Join(strings.Fields(strings.ToLower(s.description)), " ")
	p.sockets = append(p.sockets, s)
	p.file.ports = append(p.file.ports, portLine{
		number: number, gid: hw.NewGID(hw.DefaultPrefix, guid), lid: lid, rate: rate, discovered: true,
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
	adapters := make(map[string]string, len(p.sockets))
	ports := make(map[socket]hw.GID, len(p.sockets))
	for i, s := range p.sockets {
		gid := p.file.ports[i].gid
		id, adapterSeen := adapters[s.description]
		other, portSeen := ports[s]
		if adapterSeen && id != s.id || portSeen && other != gid {
			repeated[s.description] = true
		}
		adapters[s.description], ports[s] = s.id, gid
	}
	return repeated
}

// laneRates gives the nominal rate of one lane, in Mb/s.
var laneRates = map[string]hw.Rate{
	"SDR": 2500, "DDR": 5000, "QDR": 10000, "FDR10": 10000, "FDR": 14000,
	"EDR": 25000, "HDR": 50000, "NDR": 100000, "XDR": 200000,
}

// linkRate turns a width and a speed, such as 4x and EDR, into a rate, or zero.
func linkRate(width, speed string) hw.Rate {
	lanes, err := strconv.ParseUint(strings.TrimRight(width, "xX"), 10, 4)
	if err != nil {
		return 0
	}
	return hw.Rate(lanes) * laneRates[strings.ToUpper(speed)]
}
