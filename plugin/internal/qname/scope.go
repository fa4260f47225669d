package qname

import (
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// cutScope takes the scope's labels from before the zone. It returns them too, each with its dot.
func (z Zone) cutScope(name string) (rest string, scope ibarp.Scope, labels string, ok bool) {
	below, inside := strings.CutSuffix(name, "."+string(z))
	if !inside || z.IsReverse() {
		return name, scope, "", true
	}
	before, parsed, ok := query.CutScope(below)
	if before == "" {
		return string(z), ibarp.Scope{Via: parsed.Via, PKey: parsed.PKey}, below + ".", ok
	}
	return before + "." + string(z), ibarp.Scope{Via: parsed.Via, PKey: parsed.PKey}, (below + ".")[len(before)+1:], ok
}
