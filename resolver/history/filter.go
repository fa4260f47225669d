package history

import (
	"bytes"
	"fmt"
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// linePrefix starts each line of the one format that this version reads.
var linePrefix = fmt.Appendf(nil, `{"v":%d,"time":"`, api.EventFormat)

// A Filter chooses events. The zero Filter passes all.
type Filter struct {
	Since time.Time
	Type  api.EventType
}

// passes reads only the start of a line, since decoding a whole history would take most of a second.
func (f Filter) passes(line []byte) bool {
	rest, isOurFormat := bytes.CutPrefix(line, linePrefix)
	timeText, rest, hasType := bytes.Cut(rest, []byte(`","type":"`))
	typeText, _, _ := bytes.Cut(rest, []byte(`"`))
	isWhole := bytes.HasSuffix(line, []byte("}"))
	if !isOurFormat || !hasType || !isWhole {
		return false
	}
	if f.Type != "" && string(typeText) != string(f.Type) {
		return false
	}
	var at time.Time
	return at.UnmarshalText(timeText) == nil && !at.Before(f.Since)
}
