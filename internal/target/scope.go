package target

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

var (
	pkeyPattern = regexp.MustCompile(`^(0x)?[0-9a-f]{1,4}$`)
	// A leading zero is refused, since 0012 may be hex.
	lidPattern = regexp.MustCompile(`^([1-9][0-9]{0,4}|0x[0-9a-f]{1,4})$`)
)

// A Scope narrows a target to one local interface or device, or to a partition.
type Scope struct {
	Via  string
	PKey hw.PKey
}

// CutScope takes NAME.via and HEX.pkey, in either order, off the end of some labels in lower case.
func CutScope(labels string) (rest string, s Scope, ok bool) {
	for {
		before, kind := cutLast(labels)
		rest, value := cutLast(before)
		switch {
		case before == "" || kind != "via" && kind != "pkey":
			return labels, s, true
		case kind == "via" && s.Via == "" && labelPattern.MatchString(value):
			s.Via = value
		case kind == "pkey" && s.PKey == 0 && pkeyPattern.MatchString(value):
			n, _ := strconv.ParseUint(strings.TrimPrefix(value, "0x"), 16, 16)
			if s.PKey = hw.PKey(n); n&0x7fff == 0 {
				return "", Scope{}, false
			}
		default:
			return "", Scope{}, false
		}
		labels = rest
	}
}

func cutLast(labels string) (before, last string) {
	i := strings.LastIndexByte(labels, '.')
	return labels[:max(i, 0)], labels[i+1:]
}

// labels returns the scope as it stands before a zone.
func (s Scope) labels() (labels string) {
	if s.PKey != 0 {
		labels = strconv.FormatUint(uint64(s.PKey), 16) + ".pkey."
	}
	if s.Via != "" {
		labels += s.Via + ".via."
	}
	return labels
}

// ParseLID reads the label before "lid".
func ParseLID(label string) (hw.LID, bool) {
	n, err := strconv.ParseUint(label, 0, 16)
	return hw.LID(n), err == nil && lidPattern.MatchString(label) && hw.LID(n).IsUnicast()
}
