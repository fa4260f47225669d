package qname

import (
	"net/netip"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	reverse4 = "in-addr.arpa."
	reverse6 = "ip6.arpa."
)

// A Zone is the name of a zone, other than the root.
type Zone string

// Match returns the longest of the zones that holds name.
func Match(zones []Zone, name string) (zone Zone, ok bool) {
	for _, z := range zones {
		if len(z) > len(zone) && z.Holds(name) {
			zone = z
		}
	}
	return zone, zone != ""
}

// Holds reports whether name is the zone's own, or lies below it.
func (z Zone) Holds(name string) bool {
	labels, ok := strings.CutSuffix(name, string(z))
	if !ok || labels == "" {
		return ok
	}
	labels, ok = strings.CutSuffix(labels, ".")
	// After an odd number of backslashes, a dot is part of its label.
	backslashes := len(labels) - len(strings.TrimRight(labels, `\`))
	return ok && backslashes%2 == 0
}

// IsReverse reports whether the zone's names spell IP addresses.
func (z Zone) IsReverse() bool {
	return Zone(reverse4).Holds(string(z)) || Zone(reverse6).Holds(string(z))
}

// Host returns a host's name in the zone.
func (z Zone) Host(name string) string { return name + "." + string(z) }

// IP returns the name in the zone of the node that holds ip.
func (z Zone) IP(ip netip.Addr) string {
	return query.Reference{Target: query.Target{IP: ip}}.DNSName(string(z))
}

// GUID returns the name in the zone of the node that has this GUID.
func (z Zone) GUID(guid hw.GUID) string {
	return query.Reference{Target: query.Target{GUID: guid}}.DNSName(string(z))
}
