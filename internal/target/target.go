// Package target reads the ways in which people and programs name a node, and
// turns them into the DNS names that ibarp serves.
package target

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// DefaultZone is the zone that ibarp serves unless it is given another.
const DefaultZone = "ib.internal"

var (
	labelPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	zonePattern  = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	guidPattern  = regexp.MustCompile(`^((0x)?[0-9a-f]{16}|[0-9a-f]{4}(:[0-9a-f]{4}){3})$`)
)

// A Target names a node by one of Name, IP, GUID and LID, or several by Pool.
type Target struct {
	Name  string
	IP    netip.Addr
	GUID  hw.GUID
	LID   hw.LID
	Pool  string
	Scope Scope
	// Zone is set if the target was written as a full DNS name.
	Zone string
}

// Parse reads a host name, an IP, a GUID, a GID under fe80::, LID.lid or SERVICE.svc,
// each perhaps with a scope, or the full DNS name of any of them.
func Parse(s string) (Target, error) {
	rest, scope, ok := CutScope(strings.ToLower(s))
	t, parsed := parse(rest)
	if scope != (Scope{}) && t.Zone != "" {
		t, parsed = parse(strings.ToLower(s)) // that is no scope, but the end of a zone
		scope = Scope{}
	}
	if t.Scope = cmp.Or(scope, t.Scope); !ok || !parsed || t == (Target{Zone: t.Zone, Scope: t.Scope}) {
		return Target{}, fmt.Errorf("%.80q is not a host name, an IP or a GUID, nor like 703.lid, kv.svc or node02.ib0.via", s)
	}
	return t, nil
}

func parse(s string) (Target, bool) {
	if ip, err := netip.ParseAddr(s); err == nil {
		if ip.Is6() && ip.IsLinkLocalUnicast() && !ip.Is4In6() {
			return Target{GUID: hw.GID(ip.As16()).GUID()}, ip.Zone() == ""
		}
		return Target{IP: ip.Unmap()}, ip.Zone() == ""
	}
	if guidPattern.MatchString(s) {
		guid, err := hw.ParseGUID(s)
		return Target{GUID: guid}, err == nil
	}
	label, kind, _ := strings.Cut(s, ".")
	switch kind {
	case "lid":
		lid, ok := ParseLID(label)
		return Target{LID: lid}, ok
	case "svc":
		return Target{Pool: label}, labelPattern.MatchString(label)
	}
	return parseName(strings.TrimSuffix(s, "."))
}

func parseName(name string) (t Target, ok bool) {
	label, rest, dotted := strings.Cut(name, ".")
	mistypedIP := strings.Trim(name, "0123456789.") == ""
	if dotted && (mistypedIP || !zonePattern.MatchString(rest)) {
		return t, false
	}
	var err error
	switch kind, zone, _ := strings.Cut(rest, "."); kind {
	case "ip":
		t.Zone = zone
		if t.IP, err = netip.ParseAddr(strings.ReplaceAll(label, "-", ".")); err != nil {
			t.IP, err = netip.ParseAddr(strings.ReplaceAll(label, "-", ":"))
		}
		t.IP = t.IP.Unmap()
		return t, err == nil && t.IP.Zone() == ""
	case "guid":
		t.Zone = zone
		t.GUID, err = hw.ParseGUID(label)
		return t, err == nil
	}
	return Target{Name: label, Zone: rest}, labelPattern.MatchString(label)
}

// DNSName returns the rooted name of the target, under zone unless it has its own.
func (t Target) DNSName(zone string) string {
	if t.Zone != "" {
		zone = t.Zone
	}
	zone = strings.Trim(zone, ".") + "."
	name := t.labels()
	if strings.HasSuffix(name, "."+strings.ToLower(zone)) && t.Zone == "" && (t.Scope != Scope{} || t.LID != 0 || t.Pool != "") {
		return name // the zone itself looks like a scope or a pool
	}
	return name + zone
}

func (t Target) labels() string {
	scope := t.Scope.labels()
	switch {
	case t.LID != 0:
		return t.LID.String() + ".lid." + scope
	case t.Pool != "":
		return t.Pool + ".svc." + scope
	case t.IP.IsValid():
		return ipLabel(t.IP) + ".ip." + scope
	case t.GUID != 0:
		return t.GUID.String() + ".guid." + scope
	}
	return t.Name + "." + scope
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
	if !labelPattern.MatchString(label) || !zonePattern.MatchString("_"+label) {
		return "", fmt.Errorf("%.80q is not a service name: use up to 62 letters, digits, hyphens and underscores", service)
	}
	return "_" + label + "._rdma." + name, nil
}
