package query

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

var (
	zonePattern = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	guidPattern = regexp.MustCompile(`^((0x)?[0-9a-f]{16}|[0-9a-f]{4}(:[0-9a-f]{4}){3})$`)
	// A leading zero is refused, since 0012 may be hex.
	lidPattern = regexp.MustCompile(`^([1-9][0-9]{0,4}|0x[0-9a-f]{1,4})$`)
)

// Parse reads a host name, an IP, a GUID, a GID under fe80::, LID.lid or SERVICE.svc,
// each perhaps with a scope, or the full DNS name of a host name, an IP or a GUID.
func Parse(text string) (Reference, error) {
	reference, ok := parseScoped(strings.ToLower(text))
	if !ok || reference.IsZero() {
		return Reference{}, fmt.Errorf("%.80q is not a host name, an IP or a GUID, nor like 703.lid, kv.svc or node02.ib0.via", text)
	}
	return reference, nil
}

// ParseWithin is Parse for a server that has some zones. It first cuts off the longest of them that the text
// ends in, so that the name of a LID, a pool or a scope is read as such. A Reference that has a Zone is in none of them.
func ParseWithin(text string, zones ...string) (Reference, error) {
	lower := strings.ToLower(strings.TrimSuffix(text, "."))
	shortest := text
	for _, zone := range zones {
		suffix := "." + strings.ToLower(strings.Trim(zone, "."))
		if labels, ok := strings.CutSuffix(lower, suffix); ok && len(labels) < len(shortest) {
			shortest = labels
		}
	}
	// Before a zone, a single label is a host name even if it looks like a GUID.
	if shortest != text && ValidName(shortest) {
		return Reference{Target: Target{Name: shortest}}, nil
	}
	return Parse(shortest)
}

func parseScoped(text string) (Reference, bool) {
	rest, scope, ok := CutScope(text)
	if !ok {
		return Reference{}, false
	}
	reference, ok := parseUnscoped(rest)
	if reference.Zone != "" {
		// A scope stands before the zone. So what was cut off is the end of the zone.
		return parseUnscoped(text)
	}
	reference.Scope = scope
	return reference, ok
}

func parseUnscoped(text string) (Reference, bool) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return Reference{Target: targetOfAddress(ip)}, ip.Zone() == ""
	}
	if guidPattern.MatchString(text) {
		guid, err := hw.ParseGUID(text)
		return Reference{Target: Target{GUID: guid}}, err == nil
	}
	label, kind, _ := strings.Cut(text, ".")
	switch kind {
	case "lid":
		lid, ok := ParseLID(label)
		return Reference{Target: Target{LID: lid}}, ok
	case "svc":
		return Reference{Target: Target{Pool: label}}, validLabel(label)
	}
	return parseDNSName(strings.TrimSuffix(text, "."))
}

// targetOfAddress takes an address under fe80:: for a GID, and any other for an IP.
func targetOfAddress(ip netip.Addr) Target {
	ip = ip.Unmap()
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		return Target{GUID: hw.GID(ip.As16()).GUID()}
	}
	return Target{IP: ip}
}

// parseDNSName reads HOST, IP.ip or GUID.guid, each perhaps followed by a zone.
func parseDNSName(text string) (Reference, bool) {
	label, rest, dotted := strings.Cut(text, ".")
	mistypedIP := strings.Trim(text, "0123456789.") == ""
	if dotted && (mistypedIP || !zonePattern.MatchString(rest)) {
		return Reference{}, false
	}
	kind, zone, _ := strings.Cut(rest, ".")
	switch kind {
	case "ip":
		ip, ok := ParseIPLabel(label)
		return Reference{Target: Target{IP: ip.Unmap()}, Zone: zone}, ok
	case "guid":
		guid, err := hw.ParseGUID(label)
		return Reference{Target: Target{GUID: guid}, Zone: zone}, err == nil
	}
	return Reference{Target: Target{Name: label}, Zone: rest}, validLabel(label)
}

// ParseIPLabel reads the label before "ip", which has hyphens for the address's dots or colons.
func ParseIPLabel(label string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", "."))
	if err != nil {
		ip, err = netip.ParseAddr(strings.ReplaceAll(label, "-", ":"))
	}
	return ip, err == nil && ip.Zone() == ""
}

// ParseLID reads the label before "lid".
func ParseLID(label string) (hw.LID, bool) {
	lid, err := hw.ParseLID(label)
	return lid, err == nil && lidPattern.MatchString(label) && lid.IsUnicast()
}
