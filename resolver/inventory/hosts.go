package inventory

import (
	"errors"
	"strings"
)

// A hostsParser reads hosts(5):
//
//	10.0.0.2  node02.cluster.example node02-ib0
type hostsParser struct {
	file   *file
	fields []string
}

func (p *hostsParser) parseLine(number int, line string) error {
	p.fields = fields(p.fields, line)
	ip, err := parseIP(p.fields[0])
	if err != nil {
		return err
	}
	names := p.fields[1:]
	if len(names) == 0 {
		return errors.New("no name after the IP address")
	}
	for i, name := range names {
		if names[i], err = parseName(name); err != nil {
			return err
		}
	}
	if isPeerIP(ip) {
		p.file.hosts = append(p.file.hosts, hostLine{number: number, ip: ip, names: strings.Join(names, " ")})
	}
	return nil
}
