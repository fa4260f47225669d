// Package hostlist reads hosts as job launchers write them. It also expands and folds
// lists such as node[001-512],gpu[1-4,7].
//
// A pattern is one item of such a list, such as node[001-512]. launchers.go finds the
// patterns among whatever else a launcher writes, and pattern.go expands each to hosts.
package hostlist

import (
	"fmt"
	"strings"
)

// MaxHosts is the most hosts that a list may expand to.
const MaxHosts = 1_000_000

// ErrTooMany is the error for a list of more than MaxHosts hosts.
var ErrTooMany = fmt.Errorf("it names more than %d hosts", MaxHosts)

// Expand returns the hosts of a command line in order, each once.
func Expand(args ...string) ([]string, error) {
	all := newCollection()
	isLineEnd := func(c rune) bool { return c == '\n' || c == '\r' }
	for line := range strings.FieldsFuncSeq(strings.Join(args, " "), isLineEnd) {
		for _, pattern := range patternsIn(line) {
			if _, err := all.add(pattern); err != nil {
				return nil, err
			}
		}
	}
	return all.hosts, nil
}

// A collection gathers the hosts of many patterns.
type collection struct {
	hosts []string
	// seen has the hosts so far. It has the patterns too, since some launchers repeat one for each core.
	seen map[string]bool
	// room is the number of hosts that further patterns may expand to.
	room int
}

func newCollection() *collection { return &collection{seen: map[string]bool{}, room: MaxHosts} }

// add adds a pattern's hosts, and returns those that are new.
func (c *collection) add(pattern string) ([]string, error) {
	if c.seen[pattern] {
		return nil, nil
	}
	names, err := expand(pattern, c.room)
	if err != nil {
		return nil, fmt.Errorf("host list %.80q: %w", pattern, err)
	}
	before := len(c.hosts)
	for _, name := range names {
		if !c.seen[name] {
			c.seen[name] = true
			c.hosts = append(c.hosts, name)
		}
	}
	c.seen[pattern] = true
	c.room -= len(names)
	return c.hosts[before:], nil
}
