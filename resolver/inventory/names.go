package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const digits = "0123456789"

// withoutNumber cuts the digits off the end of a word. It is faster than strings.TrimRight,
// which would build a table at each call.
func withoutNumber(s string) string {
	for s != "" && '0' <= s[len(s)-1] && s[len(s)-1] <= '9' {
		s = s[:len(s)-1]
	}
	return s
}

func isNumber(s string) bool { return withoutNumber(s) == "" }

// parseName returns a host name in lower case, with its domain if it has one.
func parseName(s string) (string, error) {
	full := strings.ToLower(strings.TrimSuffix(s, "."))
	label, _, qualified := strings.Cut(full, ".")
	// A mistyped IP is not a host named after its first number.
	mistypedIP := qualified && strings.Trim(s, digits+".") == ""
	if mistypedIP || !query.ValidName(label) {
		return "", fmt.Errorf("%q cannot be a host name", s)
	}
	return full, nil
}

// isInterfaceWord reports whether sites add a word to a host's name to name one of its IPoIB interfaces.
func isInterfaceWord(word string) bool {
	switch withoutNumber(word) {
	case "ib", "ibnet", "ipoib", "infiniband", "hca", "rdma":
		return true
	}
	// systemd names an interface after its location, as in ibp65s0f1 and ibs2.
	location, isIB := strings.CutPrefix(word, "ib")
	if !isIB || len(location) < 2 {
		return false
	}
	return isNumber(location[1:2]) && strings.Trim(location, digits+"psfdo") == ""
}

// otherNetworks are what sites call the subdomains of a host's other addresses.
var otherNetworks = []string{"bmc", "cm", "eth", "idrac", "ilo", "ipmi", "mgmt"}

// splitName splits a host name into its first label and its domain. It drops a label that only
// names a network, so node02.ib.example and node02.ipmi.example both have the domain "example".
// It also reports whether the name is in a domain for the fabric.
func splitName(full string) (label, domain string, inFabricDomain bool) {
	label, domain, _ = strings.Cut(full, ".")
	second, rest, _ := strings.Cut(domain, ".")
	if isInterfaceWord(second) {
		return label, rest, true
	}
	if rest != "" && slices.Contains(otherNetworks, withoutNumber(second)) {
		return label, rest, false
	}
	// Warewulf adds the interface to the end of a dotted name, as in node02.hpc-ib0.
	return label, domain, rest == "" && stemOf(second) != second
}

// HostOfInterfaceName returns node02 for a label such as node02-ib0, which sites give to a
// host's address on the fabric. It reports false for any other label.
func HostOfInterfaceName(label string) (string, bool) {
	stem := stemOf(label)
	return stem, stem != label
}

// stemOf returns node02 for node02-ib0, node02_ib, node02ib and ib0-node02. It returns any other label unchanged.
func stemOf(label string) string {
	stem := withoutInterfaceWord(label)
	if stem == label || isNumber(stem) || !query.ValidName(stem) {
		return label
	}
	return stemOf(stem)
}

func withoutInterfaceWord(label string) string {
	// The word is at the end, as in node02-ib0.
	if i := strings.LastIndexAny(label, "-_"); i > 0 && isInterfaceWord(label[i+1:]) {
		return label[:i]
	}
	// The word is at the start, as in ib0-node02. But rdma-server and hca-test are machines.
	first, rest, _ := strings.Cut(label, "-")
	if strings.HasPrefix(first, "i") && isInterfaceWord(first) {
		return rest
	}
	// The word follows the host's number directly, as in node02ib.
	before, endsInIB := strings.CutSuffix(withoutNumber(label), "ib")
	if endsInIB && withoutNumber(before) != before {
		return before
	}
	return label
}
