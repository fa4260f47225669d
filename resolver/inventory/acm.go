package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An acmParser reads ibacm_hosts.data, whose lines are NAME-OR-IP GID [QPN [FLAGS]]:
//
//	[pkey=8001]
//	node02    fe80::2:c903:8:a25b
//	10.1.0.2  fe80::2:c903:8:a25b 0x48 0x80
type acmParser struct {
	file   *file
	fields []string
	// pkey is that of the current section.
	pkey hw.PKey
	// inBadSection is set after a heading that could not be read. The lines under it
	// are skipped, or they would be put in the partition of the section before.
	inBadSection bool
}

var acmSection = regexp.MustCompile(`(?i)^\[\s*pkey\s*=\s*(\S*?)\s*\]\s*(#.*)?$`)

func newACMParser(f *file, text string) parser {
	f.ports = make([]portLine, 0, roomForLines(text))
	return &acmParser{file: f}
}

func (p *acmParser) parseLine(number int, line string) error {
	if m := acmSection.FindStringSubmatch(line); m != nil {
		return p.enterSection(m[1])
	}
	if line[0] == '[' && strings.Contains(strings.ToLower(line), "key") {
		p.inBadSection = true
		return errors.New("want [pkey=HEX]")
	}
	port, err := p.parseEntry(line)
	if err != nil {
		return err
	}
	if p.inBadSection {
		return errors.New("the P_Key of this section is unknown")
	}
	port.number = int32(number)
	port.pkey = p.pkey
	p.file.ports = append(p.file.ports, port)
	return nil
}

func (*acmParser) finish() {}

func (p *acmParser) enterSection(pkey string) (err error) {
	p.pkey, err = hw.ParsePKey(pkey)
	if err == nil && p.pkey.Partition() == hw.PKey(0).Partition() {
		err = fmt.Errorf("P_Key %s names no partition", p.pkey)
	}
	p.inBadSection = err != nil
	return err
}

func (p *acmParser) parseEntry(line string) (portLine, error) {
	p.fields = fields(p.fields, line)
	if len(p.fields) < 2 || len(p.fields) > 4 {
		return portLine{}, errors.New("want NAME-OR-IP GID [QPN [FLAGS]]")
	}
	gid, err := parsePortGID(p.fields[1])
	if err != nil {
		return portLine{}, err
	}
	port := portLine{gid: gid}
	if len(p.fields) > 2 {
		port.qpn, err = hw.ParseQPN(p.fields[2])
		if err != nil {
			return portLine{}, err
		}
	}
	if len(p.fields) > 3 && !isHexByte(p.fields[3]) {
		return portLine{}, fmt.Errorf("flags %q are not a byte in hex", p.fields[3])
	}

	ip, err := parseIP(p.fields[0])
	if err != nil {
		port.name, err = parseName(p.fields[0])
		return port, err
	}
	if isPeerIP(ip) {
		port.ip = ip
	}
	return port, nil
}

func parsePortGID(text string) (hw.GID, error) {
	gid, err := hw.ParseGID(text)
	if err != nil {
		return hw.GID{}, err
	}
	isMulticast := hw.Addr{GID: gid}.IsMulticast()
	if gid.GUID() == 0 || gid.Prefix() == 0 || isMulticast {
		return hw.GID{}, fmt.Errorf("GID %s is not a port's", gid)
	}
	return gid, nil
}

func isHexByte(text string) bool {
	hexDigits := strings.TrimPrefix(strings.ToLower(text), "0x")
	_, err := strconv.ParseUint(hexDigits, 16, 8)
	return err == nil
}
