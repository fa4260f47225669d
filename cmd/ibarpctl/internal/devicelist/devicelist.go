// Package devicelist reads and writes the settings that tell NCCL and UCX which RDMA
// ports to use. It finds a site's setting where the library itself would, so that a
// new list can be kept within it.
package devicelist

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Process is the surroundings in which a library looks for its settings. Tests replace its parts.
type Process struct {
	LookupEnv func(name string) (string, bool)
	// Home returns the user's home folder, as the password database has it.
	Home func() string
	// Root is put before each absolute path. It is "" outside tests.
	Root string
}

// ThisProcess returns the real Process.
func ThisProcess() Process { return Process{LookupEnv: os.LookupEnv, Home: homeFolder} }

func homeFolder() string {
	account, err := user.Current()
	if err != nil {
		return os.Getenv("HOME")
	}
	return account.HomeDir
}

func (p Process) getenv(name string) string {
	value, _ := p.LookupEnv(name)
	return value
}

// A Library is a program that takes a list of ports in a variable.
type Library struct {
	Variable string
	// listPrefix starts a list in which each name is a whole name.
	listPrefix string
	// files returns the library's configuration files, in the order in which they count.
	files func(Process) []string
	// assignments returns a file's lines about the variable, in the order in which they count.
	assignments func(lines []string) []assignment
	parse       func(value string) (list, error)
}

// A list is a value of a library's variable.
type list struct {
	// excludes is set if the entries are the ports not to use.
	excludes bool
	entries  []entry
}

// An entry stands for some ports.
type entry struct {
	text    string
	matches func(hw.PortID) bool
	// suffix is what follows the port's number, such as NCCL's ":RAIL:PLANE".
	suffix string
}

// find returns the first entry that matches a port.
func (l list) find(port hw.PortID) (entry, bool) {
	i := slices.IndexFunc(l.entries, func(e entry) bool { return e.matches(port) })
	if i < 0 {
		return entry{}, false
	}
	return l.entries[i], true
}

func (l list) allows(port hw.PortID) bool {
	_, listed := l.find(port)
	return listed != l.excludes
}

// A setting is a list, and the place where the site has set it.
type setting struct {
	list
	// source is "the environment", or FILE:LINE.
	source string
}

// A Site holds what a site or a user has set for one library. It usually has one setting or none.
// It has more if the library might ignore a line. A port must then be allowed by all of them.
type Site struct {
	library  *Library
	settings []setting
}

// ReadSite finds the setting that the library would use if it were started by this process.
func (l *Library) ReadSite(p Process) (*Site, error) {
	assignments, err := l.findAssignments(p)
	if err != nil {
		return nil, err
	}
	site := &Site{library: l}
	for _, a := range assignments {
		parsed, err := l.parse(a.value)
		if err != nil {
			return nil, fmt.Errorf("%s in %s: %w", l.Variable, a.source, err)
		}
		site.settings = append(site.settings, setting{list: parsed, source: a.source})
	}
	return site, nil
}

// findAssignments returns the first assignment that the library certainly reads, and those before it.
func (l *Library) findAssignments(p Process) ([]assignment, error) {
	if value, isSet := p.LookupEnv(l.Variable); isSet {
		return []assignment{{value: value, source: "the environment"}}, nil
	}
	var found []assignment
	for _, path := range l.files(p) {
		lines, err := p.readLines(path)
		if err != nil {
			return nil, err
		}
		for _, a := range l.assignments(lines) {
			a.source = fmt.Sprintf("%s:%d", path, a.line)
			found = append(found, a)
			if !a.mayBeIgnored {
				return found, nil
			}
		}
	}
	return found, nil
}

// WhyExcluded says which setting keeps the library off a port. It returns "" if the site allows the port.
func (s *Site) WhyExcluded(port hw.PortID) string {
	for _, set := range s.settings {
		if !set.allows(port) {
			return fmt.Sprintf("%s in %s does not allow it", s.library.Variable, set.source)
		}
	}
	return ""
}

// Unmatched returns the entries that the site allows, but that stand for none of the given ports.
func (s *Site) Unmatched(ports []hw.PortID) []string {
	var texts []string
	for _, set := range s.settings {
		if set.excludes {
			continue
		}
		for _, e := range set.entries {
			if !slices.ContainsFunc(ports, e.matches) && !slices.Contains(texts, e.text) {
				texts = append(texts, e.text)
			}
		}
	}
	return texts
}

// Value returns the value that keeps the library to exactly these ports. Each port keeps
// whatever the site has written after its number.
func (s *Site) Value(ports []hw.PortID) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = PortName(port) + s.suffixOf(port)
	}
	return s.library.listPrefix + strings.Join(texts, ",")
}

func (s *Site) suffixOf(port hw.PortID) string {
	for _, set := range s.settings {
		e, listed := set.find(port)
		if listed && e.suffix != "" {
			return e.suffix
		}
	}
	return ""
}

// PortName returns a port as both libraries write it, such as mlx5_0:1.
func PortName(port hw.PortID) string { return fmt.Sprintf("%s:%d", port.Device, port.Number) }

// splitEntries splits a list at its commas, and leaves out empty entries.
func splitEntries(text string) []string {
	var texts []string
	for item := range strings.SplitSeq(text, ",") {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			texts = append(texts, trimmed)
		}
	}
	return texts
}
