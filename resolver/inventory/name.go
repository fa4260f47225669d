package inventory

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const digits = "0123456789"

// withoutNumber cuts the digits off the end. strings.TrimRight would build a table each time.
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
	// These are systemd's names, such as ibp65s0f1 and ibs2.
	return len(word) > 3 && word[:2] == "ib" && strings.Trim(word[2:], digits+"psfdo") == "" && strings.ContainsAny(word[3:4], digits)
}

// otherNetworks are what sites call the subdomains of a host's other addresses.
var otherNetworks = []string{"bmc", "cm", "eth", "idrac", "ilo", "ipmi", "mgmt"}

// splitName takes the labels that name a network out of the domain, as from node02.ib.example.
func splitName(full string) (label, domain string, onFabric bool) {
	label, domain, _ = strings.Cut(full, ".")
	switch next, rest, _ := strings.Cut(domain, "."); {
	case isInterfaceWord(next):
		return label, rest, true
	case rest != "" && slices.Contains(otherNetworks, withoutNumber(next)):
		return label, rest, false
	default: // Warewulf adds to the end of a dotted name, as in node02.hpc-ib0
		return label, domain, rest == "" && stemOf(next) != next
	}
}

// stemOf returns node02 for node02-ib0, node02_ib, node02ib and ib0-node02, and otherwise the label itself.
func stemOf(label string) string {
	stem := label
	if i := strings.LastIndexAny(label, "-_"); i > 0 && isInterfaceWord(label[i+1:]) {
		stem = label[:i]
	} else if first, rest, _ := strings.Cut(label, "-"); strings.HasPrefix(first, "i") && isInterfaceWord(first) {
		stem = rest // but rdma-server is a machine
	} else if before, ok := strings.CutSuffix(withoutNumber(label), "ib"); ok && withoutNumber(before) != before {
		stem = before
	}
	if stem == label || isNumber(stem) || !query.ValidName(stem) {
		return label
	}
	return stemOf(stem)
}

var (
	// placeholders begin, without their numbers, a description that was set before the host had a name.
	placeholders = []string{"localhost", "unknown", "hca-", "mlx4_", "mlx5_", "hfi1_"}
	// factory matches a maker, a part number or a product.
	factory       = regexp.MustCompile(`^(mellanox|nvidia|qlogic|intel|voltaire|cisco|topspin|hpe?|ibm|sun|oracle|quantum|mt\d{4,}|(connect-?(x|ib)|bluefield|infini(host|band))\S*)$`)
	devicePattern = regexp.MustCompile(`^[a-z][a-z0-9_]*[0-9]$`)
	// devices begin what follows a host's name, which may well be intel.
	devices = []string{"hca-", "mlx", "hfi1_", "qib", "mthca", "ibp", "ibs"}
)

// describedHost returns the host that an adapter's description names, or "". Only the first
// word decides, since a host's name is often put before what the factory wrote.
func describedHost(description string) string {
	first, rest := strings.TrimSpace(description), ""
	if i := strings.IndexFunc(first, unicode.IsSpace); i >= 0 {
		first, rest = first[:i], strings.TrimSpace(first[i:])
	}
	name, err := parseName(first)
	label, _, _ := strings.Cut(name, ".")
	if err != nil || slices.Contains(placeholders, withoutNumber(label)) ||
		!isDevice(rest) && rest != "" && factory.MatchString(name) {
		return ""
	}
	return name
}

func isDevice(s string) bool {
	return slices.ContainsFunc(devices, func(prefix string) bool { return strings.EqualFold(s[:min(len(s), len(prefix))], prefix) })
}
