package inventory

import (
	"errors"
	"slices"
	"strings"
)

// A hostsParser reads hosts(5):
//
//	10.0.0.2  node02.cluster.example node02-ib0
type hostsParser struct {
	file   *file
	fields []string
}

func newHostsParser(f *file) parser {
	f.hosts = make([]hostLine, 0, f.lines)
	return &hostsParser{file: f}
}

func (p *hostsParser) parseLine(number int, line string) error {
	p.fields = fields(p.fields, line)
	ip, err := parseIP(p.fields[0])
	if err != nil {
		return err
	}
	if len(p.fields) == 1 {
		return errors.New("no name after the IP address")
	}
	if slices.Contains(p.fields, "lladdr") {
		return errors.New("a line of ip neigh, not of a hosts file")
	}
	if !isPeerIP(ip) {
		return nil
	}
	names := p.fields[1:1]
	for i, field := range p.fields[1:] {
		name, bad := parseName(field)
		switch {
		case bad == nil:
			names = append(names, name)
		case i == 0:
			return bad
		default:
			err = badAliasError{bad}
		}
	}
	p.file.aliases += len(names) - 1
	p.file.hosts = append(p.file.hosts, hostLine{number: number, ip: ip, names: strings.Join(machineFirst(names), " ")})
	return err
}

// machineFirst reads "ib0.alpha.example alpha" as if it began with alpha.ib0.example.
func machineFirst(names []string) []string {
	label, domain, _ := strings.Cut(names[0], ".")
	machine, rest, _ := strings.Cut(domain, ".")
	if !isInterfaceWord(label) || !slices.Contains(names[1:], machine) {
		return names
	}
	return append([]string{strings.TrimSuffix(machine+"."+label+"."+rest, ".")}, names...)
}

// A badAliasError is about a line that stands, but for that alias.
type badAliasError struct{ error }

func (e badAliasError) Error() string { return e.error.Error() + ", so that alias alone is left out" }
