package plugin

import (
	"fmt"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

const defaultZone qname.Zone = query.DefaultZone + "."

// parseZones reads the directive's zones. If it names none, they are the server block's.
func parseZones(args, serverBlockKeys []string) ([]qname.Zone, error) {
	if err := checkZones(args); err != nil {
		return nil, err
	}
	var zones []qname.Zone
	for _, origin := range plugin.OriginsFromArgsOrServerBlock(args, serverBlockKeys) {
		if origin == "." {
			origin = string(defaultZone)
		}
		zones = append(zones, qname.Zone(origin))
	}
	return zones, nil
}

// checkZones refuses an argument that is neither a zone nor an IP prefix. CoreDNS would skip it silently.
func checkZones(args []string) error {
	for _, arg := range args {
		names := plugin.Host(arg).NormalizeExact()
		if len(names) == 0 || !isDomainName(names[0]) {
			return fmt.Errorf("%q is not a zone or an IP prefix", arg)
		}
	}
	return nil
}

// isDomainName checks a name in lower case. It is stricter than package dns, which allows any byte in a label.
func isDomainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_."
	_, wellFormed := dns.IsDomainName(name)
	return wellFormed && strings.Trim(name, allowed) == ""
}

// firstForward returns the first zone that can hold host names, or "" if all are reverse zones.
func firstForward(zones []qname.Zone) qname.Zone {
	for _, zone := range zones {
		if !zone.IsReverse() {
			return zone
		}
	}
	return ""
}
