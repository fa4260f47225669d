package query

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Target is what a lookup asks for. One field is set, or none in the zero Target.
type Target struct {
	// Name is a host name in lower case.
	Name string
	IP   netip.Addr
	// GUID is a node's IPoIB GUID, or a port GUID.
	GUID hw.GUID
	// LID asks for the node that has this LID.
	LID hw.LID
	// Pool asks for the nodes that publish a service of this name.
	Pool string
}

// IsZero reports whether the target names nothing.
func (t Target) IsZero() bool { return t == Target{} }

func (t Target) String() string {
	switch {
	case t.IP.IsValid():
		return t.IP.String()
	case t.GUID != 0:
		return t.GUID.String()
	case t.LID != 0:
		return t.LID.String()
	case t.Pool != "":
		return t.Pool
	}
	return t.Name
}

// maxLabel is the length of the longest DNS label.
const maxLabel = 63

// ValidName reports whether a node can have this name. A name is one label of up to
// 63 lower-case letters, digits, hyphens and underscores that starts with a letter
// or digit. The names "ip" and "guid" are reserved.
func ValidName(name string) bool {
	return validLabel(name) && name != "ip" && name != "guid"
}

// ValidService reports whether a service can have this name. It has one byte less
// than a host name, because DNS puts an underscore before it.
func ValidService(name string) bool {
	return validLabel(name) && len(name) < maxLabel
}

func validLabel(label string) bool {
	if label == "" || len(label) > maxLabel || !isAlphanumeric(label[0]) {
		return false
	}
	for _, c := range []byte(label) {
		if !isAlphanumeric(c) && c != '-' && c != '_' {
			return false
		}
	}
	return true
}

func isAlphanumeric(c byte) bool {
	isLetter := 'a' <= c && c <= 'z'
	isDigit := '0' <= c && c <= '9'
	return isLetter || isDigit
}
