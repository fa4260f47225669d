package takeover

import (
	"net/netip"
	"path"
	"slices"
)

// A Policy limits what takeover does. The zero Policy lets every IP move to any interface.
type Policy struct {
	// IPs holds the prefixes whose IPs may move. If it is empty, all may.
	IPs []netip.Prefix
	// Interfaces holds patterns, as for path.Match, of the interfaces that may hold copies. If it is empty, all may.
	Interfaces []string
}

// Equal reports whether two policies have the same lists, in the same order.
func (p Policy) Equal(other Policy) bool {
	return slices.Equal(p.IPs, other.IPs) && slices.Equal(p.Interfaces, other.Interfaces)
}

func (p Policy) mayMove(ip netip.Addr) bool {
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(ip) }
	return len(p.IPs) == 0 || slices.ContainsFunc(p.IPs, contains)
}

func (p Policy) mayHoldCopies(l *link) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, l.Name) // A bad pattern matches nothing.
		return matched
	}
	return len(p.Interfaces) == 0 || slices.ContainsFunc(p.Interfaces, matches)
}
