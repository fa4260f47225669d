package self

import (
	"path"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Within returns the links of a scope.
func (ls Links) Within(scope query.Scope) Links {
	if scope.IsZero() {
		return ls
	}
	return ls.Filter(func(l *Link) bool {
		inPartition := scope.PKey == 0 || l.Partition == scope.PKey.Partition()
		isAmong := scope.Among == "" || l.matchesAny(scope.Among)
		isVia := scope.Via == "" || ls.isVia(l, scope)
		return inPartition && isAmong && isVia
	})
}

// CheckScope returns nil if a scope has a link, up or down. Otherwise it returns ErrOffLink,
// or ErrNoInterface if there is not even a link that matches the scope's patterns.
func (ls Links) CheckScope(scope query.Scope) error {
	if len(ls.Within(scope)) > 0 {
		return nil
	}
	if len(ls.Within(query.Scope{Among: scope.Among})) == 0 {
		return query.ErrNoInterface
	}
	return query.ErrOffLink
}

// isVia reports whether a scope's Via means a link. If the scope has a partition too,
// an interface stands for its port, and so for its child in that partition.
func (ls Links) isVia(l *Link, scope query.Scope) bool {
	if l.isCalled(scope.Via) {
		return true
	}
	return scope.PKey != 0 && ls.Any(func(parent *Link) bool {
		return parent.isCalled(scope.Via) && parent.Port.ID == l.Port.ID && parent.Partition != l.Partition
	})
}

// isCalled reports whether a DNS label names the link or its device. A label has no
// letter case, and has hyphens where the name has dots.
func (l *Link) isCalled(label string) bool {
	spells := func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, ".", "-"), label) }
	return label == l.Name || spells(l.Name) || spells(l.Port.ID.Device)
}

func (l *Link) matchesAny(patterns string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if matched, _ := path.Match(pattern, l.Name); matched {
			return true
		}
	}
	return false
}

// InPartitionsOf returns the links that share a partition with one of some of them.
func (ls Links) InPartitionsOf(some Links) Links {
	if len(some) == len(ls) {
		return ls
	}
	return ls.Filter(func(l *Link) bool { return some.In(l.Partition) })
}
