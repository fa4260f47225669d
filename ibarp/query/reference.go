package query

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
)

// DefaultZone is the zone that ibarp serves unless it is given another.
const DefaultZone = "ib.internal"

// A Reference is a target as a person or a program writes it.
type Reference struct {
	Target
	Scope Scope
	// Zone is set if the target was written as a full DNS name.
	Zone string
}

// DNSName returns the rooted DNS name, under zone unless the reference has a zone of its own.
func (r Reference) DNSName(zone string) string {
	zone = strings.Trim(cmp.Or(r.Zone, zone), ".") + "."
	labels := r.labels() + r.Scope.labels()

	// If the zone is called "svc", Parse takes the host node02.svc for a pool.
	// Such labels already end in the zone.
	endsInKeyword := !r.Scope.IsZero() || r.LID != 0 || r.Pool != ""
	mayEndInZone := r.Zone == "" && endsInKeyword
	if mayEndInZone && strings.HasSuffix(labels, "."+strings.ToLower(zone)) {
		return labels
	}
	return labels + zone
}

// labels returns the target as it stands before a scope or a zone, each label with its dot.
func (t Target) labels() string {
	switch {
	case t.LID != 0:
		return t.LID.String() + ".lid."
	case t.Pool != "":
		return t.Pool + ".svc."
	case t.IP.IsValid():
		return ipLabel(t.IP) + ".ip."
	case t.GUID != 0:
		return t.GUID.String() + ".guid."
	}
	return t.Name + "."
}

// ipLabel pads an outer "::" with a zero, since resolvers refuse a label that
// starts or ends with a hyphen.
func ipLabel(ip netip.Addr) string {
	label := strings.NewReplacer(".", "-", ":", "-").Replace(ip.String())
	if strings.HasPrefix(label, "-") {
		label = "0" + label
	}
	if strings.HasSuffix(label, "-") {
		label += "0"
	}
	return label
}

// PathName returns the name of the path records that belong to a target's DNS name.
func PathName(name string) string { return "_path." + name }

// PortsName returns the name of the port records that belong to a target's DNS name, or to a zone.
func PortsName(name string) string { return "_ports." + name }

// ServiceName returns the name of a service's records under a target's DNS name.
func ServiceName(service, name string) (string, error) {
	label := strings.ToLower(service)
	if !ValidService(label) {
		return "", fmt.Errorf("%.80q is not a service name: use up to 62 letters, digits, hyphens and underscores", service)
	}
	return "_" + label + "._rdma." + name, nil
}
