package inventory

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp"
)

// parseName returns the first label of a host name, in lower case.
func parseName(s string) (string, error) {
	label, _, qualified := strings.Cut(s, ".")
	label = strings.ToLower(label)
	// A mistyped IP is not a host named after its first number.
	mistypedIP := qualified && strings.Trim(s, "0123456789.") == ""
	if mistypedIP || !ibarp.ValidName(label) {
		return "", fmt.Errorf("%q cannot be a host name", s)
	}
	return label, nil
}

// interfacePart matches what sites add to a host's name to name one of its interfaces.
var interfacePart = regexp.MustCompile(`^(ib|ipoib|hca|rdma)\d*$`)

// sameStem reports whether two names differ only by an interface, as node1, node1-ib0 and ib1-node1 do.
func sameStem(a, b string) bool {
	stem := func(name string) []string {
		return slices.DeleteFunc(strings.Split(name, "-"), interfacePart.MatchString)
	}
	return slices.Equal(stem(a), stem(b))
}

var (
	// placeholder matches the first word of a description that was set before the host had a name.
	placeholder = regexp.MustCompile(`^(localhost\d*|unknown|hca-\d+|(mlx\d|hfi1)_\d+|(mthca|qib)\d+)$`)
	// factory matches a description that nobody has set. A host may well be called
	// "intel", so a maker's name counts only with more than a device after it.
	factory = regexp.MustCompile(
		`\s(mellanox|technologies|connectx|connectib|infinihost|infiniband|bluefield|aggregation)` +
			`|^(mellanox|nvidia|qlogic|intel|voltaire|cisco|topspin)(\s+\S+){2}`)
)

// describedHost returns the host that an adapter's description names, or "".
func describedHost(description string) string {
	description = strings.ToLower(description)
	words := strings.Fields(description)
	if len(words) == 0 || factory.MatchString(description) {
		return ""
	}
	name, err := parseName(words[0])
	if err != nil || placeholder.MatchString(name) {
		return ""
	}
	return name
}
