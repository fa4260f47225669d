package inventory

import (
	"errors"
	"fmt"
	"net/netip"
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
	pkey   hw.PKey
	// lost is set in a section whose heading could not be read. Its lines must
	// not land in the partition before it.
	lost bool
}

var acmSection = regexp.MustCompile(`(?i)^\[\s*pkey\s*=\s*(\S*?)\s*\]\s*(#.*)?$`)

func newACMParser(f *file) parser {
	f.ports = make([]portLine, 0, f.lines)
	return &acmParser{file: f}
}

func (p *acmParser) parseLine(number int, line string) error {
	if m := acmSection.FindStringSubmatch(line); m != nil {
		return p.enterSection(m[1])
	}
	if line[0] == '[' && strings.Contains(strings.ToLower(line), "key") {
		p.lost = true
		return errors.New("want [pkey=HEX]")
	}
	port, err := p.parseEntry(line)
	if err != nil {
		return err
	}
	if p.lost {
		return errors.New("the P_Key of this section is unknown")
	}
	port.number, port.pkey = int32(number), p.pkey
	p.file.ports = append(p.file.ports, port)
	return nil
}

func (p *acmParser) enterSection(pkey string) (err error) {
	p.pkey, err = hw.ParsePKey(pkey)
	if err == nil && p.pkey.Partition() == hw.PKey(0).Partition() {
		err = fmt.Errorf("P_Key %s names no partition", p.pkey)
	}
	p.lost = err != nil
	return err
}

func (p *acmParser) parseEntry(line string) (port portLine, err error) {
	p.fields = fields(p.fields, line)
	if len(p.fields) < 2 || len(p.fields) > 4 {
		return port, errors.New("want NAME-OR-IP GID [QPN [FLAGS]]")
	}
	if port.gid, err = hw.ParseGID(p.fields[1]); err != nil {
		return port, err
	}
	if port.gid.GUID() == 0 || port.gid.Prefix() == 0 || (hw.Addr{GID: port.gid}).IsMulticast() {
		return port, fmt.Errorf("GID %s is not a port's", port.gid)
	}
	if len(p.fields) > 2 {
		if port.qpn, err = hw.ParseQPN(p.fields[2]); err != nil {
			return port, err
		}
	}
	if len(p.fields) > 3 {
		if _, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(p.fields[3]), "0x"), 16, 8); err != nil {
			return port, fmt.Errorf("flags %q are not a byte in hex", p.fields[3])
		}
	}
	port.name, port.ip, err = parseNameOrIP(p.fields[0])
	return port, err
}

func parseNameOrIP(s string) (name string, ip netip.Addr, err error) {
	if ip, err = parseIP(s); err != nil {
		name, err = parseName(s)
	}
	if !isPeerIP(ip) {
		ip = netip.Addr{}
	}
	return name, ip, err
}
