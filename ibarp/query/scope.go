package query

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

var pkeyPattern = regexp.MustCompile(`^(0x)?[0-9a-f]{1,4}$`)

// A Scope narrows a lookup to some of this host's interfaces. The zero Scope has them all.
type Scope struct {
	// Among has shell patterns of interface names, with spaces between them.
	// It comes from the Corefile, and no DNS name spells it.
	Among string
	// Via is an interface or a device. If PKey is set too, an interface stands for its port.
	Via string
	// PKey is a partition, with or without the bit for full membership.
	PKey hw.PKey
}

// IsZero reports whether the scope has all interfaces.
func (s Scope) IsZero() bool { return s == Scope{} }

// CutScope takes NAME.via and HEX.pkey, in either order, off the end of some labels in
// lower case. It reports false if one of them is malformed or repeated.
func CutScope(labels string) (rest string, scope Scope, ok bool) {
	for {
		before, kind := cutLastLabel(labels)
		isScope := before != "" && (kind == "via" || kind == "pkey")
		if !isScope {
			return labels, scope, true
		}
		rest, value := cutLastLabel(before)
		scope, ok = scope.with(kind, value)
		if !ok {
			return "", Scope{}, false
		}
		labels = rest
	}
}

// with returns the scope with its "via" or "pkey" set. It reports false if that
// is set already, or the value is not valid.
func (s Scope) with(kind, value string) (Scope, bool) {
	if kind == "via" {
		ok := s.Via == "" && validLabel(value)
		s.Via = value
		return s, ok
	}
	if s.PKey != 0 || !pkeyPattern.MatchString(value) {
		return s, false
	}
	pkey, err := hw.ParsePKey(value)
	s.PKey = pkey
	namesPartition := pkey.Partition() != hw.PKey(0).Partition()
	return s, err == nil && namesPartition
}

func cutLastLabel(labels string) (before, last string) {
	dot := strings.LastIndexByte(labels, '.')
	if dot < 0 {
		return "", labels
	}
	return labels[:dot], labels[dot+1:]
}

// labels returns the scope as it stands before a zone, each label with its dot.
func (s Scope) labels() string {
	labels := ""
	if s.PKey != 0 {
		labels = strconv.FormatUint(uint64(s.PKey), 16) + ".pkey."
	}
	if s.Via != "" {
		labels += s.Via + ".via."
	}
	return labels
}
