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
	// placeholders begin, without their numbers, a description that was set before the host had a name.
	placeholders = []string{"localhost", "unknown", "hca-", "mlx4_", "mlx5_", "hfi1_"}
	// makers begin a factory's description. A host may well be called intel, so
	// they count only with more than a device after them.
	makers = []string{"mellanox", "nvidia", "qlogic", "intel", "voltaire", "cisco", "topspin"}
	// products come later in one.
	products = []string{" mellanox", " technologies", " connectx", " connectib", " infinihost", " infiniband", " bluefield", " aggregation"}
)

// describedHost returns the host that an adapter's description names, or "". The
// description is in lower case, with one space between words.
func describedHost(description string) string {
	first, rest, _ := strings.Cut(description, " ")
	if slices.Contains(makers, first) && strings.Contains(rest, " ") ||
		slices.ContainsFunc(products, func(word string) bool { return strings.Contains(description, word) }) {
		return ""
	}
	name, err := parseName(first)
	if err != nil || slices.Contains(placeholders, strings.TrimRight(name, "0123456789")) {
		return ""
	}
	return name
}
