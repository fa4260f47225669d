package self

import (
	"path"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Scope is an ibarp.Scope.
type Scope struct {
	Among, Via string
	PKey       hw.PKey
}

// Within returns the links of a scope.
func (ls Links) Within(s Scope) Links {
	if s == (Scope{}) {
		return ls
	}
	return slices.DeleteFunc(slices.Clone(ls), func(l *Link) bool {
		// Beside a partition, an interface stands for its port, and so for its child in that partition.
		leadsTo := func(named *Link) bool {
			return named.isCalled(s.Via) && (named == l || s.PKey != 0 && named.Port.ID == l.Port.ID && !named.In(l.Partition))
		}
		return s.PKey != 0 && l.Partition != s.PKey.Partition() || s.Via != "" && ls.find(leadsTo) == nil || s.Among != "" && !l.isAmong(s.Among)
	})
}

// isCalled takes a DNS label, which has no letter case and no dots.
func (l *Link) isCalled(label string) bool {
	same := func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, ".", "-"), label) }
	return label == l.Name || same(l.Name) || same(l.Port.ID.Device)
}

func (l *Link) isAmong(patterns string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, l.Name)
		return matched
	})
}

// Beside returns the links that share a partition with some of others.
func (ls Links) Beside(others Links) Links {
	if len(others) == len(ls) {
		return ls
	}
	return slices.DeleteFunc(slices.Clone(ls), func(l *Link) bool { return !others.In(l.Partition) })
}
