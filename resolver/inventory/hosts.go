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
	file *file
	// fields is reused for each line.
	fields []string
}

func newHostsParser(f *file, text string) parser {
	f.hosts = make([]hostLine, 0, roomForLines(text))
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
	names := p.fields[1:1] // Each name is written over its own field, which saves an allocation.
	var aliasErr error
	for i, field := range p.fields[1:] {
		name, err := parseName(field)
		switch {
		case err == nil:
			names = append(names, name)
		case i == 0:
			return err
		default:
			aliasErr = badAliasError{err}
		}
	}
	p.file.aliases += len(names) - 1
	names = withMachineFirst(names)
	p.file.hosts = append(p.file.hosts, hostLine{number: number, ip: ip, names: strings.Join(names, " ")})
	return aliasErr
}

func (*hostsParser) finish() {}

// withMachineFirst handles a line such as "ib0.alpha.example alpha", whose first label names an
// interface and not a machine. It puts alpha.ib0.example before the names, as their canonical one.
func withMachineFirst(names []string) []string {
	label, domain, _ := strings.Cut(names[0], ".")
	machine, rest, _ := strings.Cut(domain, ".")
	if !isInterfaceWord(label) || !slices.Contains(names[1:], machine) {
		return names
	}
	canonical := strings.TrimSuffix(machine+"."+label+"."+rest, ".")
	return append([]string{canonical}, names...)
}

// A badAliasError says that one alias could not be read. The rest of its line is used.
type badAliasError struct{ error }

func (e badAliasError) Error() string { return e.error.Error() + ", so that alias alone is left out" }
