package qname

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

const (
	ipLabel   = "ip"
	guidLabel = "guid"
	pathLabel = "_path"
	rdmaLabel = "_rdma"

	guidDigits = 16
)

// A Kind is what a name stands for.
type Kind uint8

const (
	// Invalid is a name of any other shape.
	Invalid Kind = iota
	// Apex is the zone's own name.
	Apex
	// Branch is a name that only has names below it, such as ip.ZONE.
	Branch
	// Node is TARGET.
	Node
	// Paths is _path.TARGET.
	Paths
	// Services is _rdma.TARGET, which has no records of its own.
	Services
	// Service is _NAME._rdma.TARGET.
	Service
)

// A Name is the meaning of a DNS name.
type Name struct {
	Kind   Kind
	Target ibarp.Target
	// Service is a service's NAME, without its underscore.
	Service string
}

// Parse reads a name that the zone holds. A zone for one address, such as
// 2.0.0.10.in-addr.arpa, has a Node and not an Apex at its top.
func (z Zone) Parse(name string) Name {
	if strings.Contains(name, `\`) {
		return Name{}
	}
	kind, service, name := cutPrefix(name)
	target, targetKind := z.parseTarget(name)
	switch {
	case targetKind == Node:
		return Name{Kind: kind, Target: target, Service: service}
	case kind == Node && name == string(z):
		return Name{Kind: Apex}
	case kind == Node:
		return Name{Kind: targetKind}
	}
	return Name{}
}

// cutPrefix takes off the labels that say what is wanted of a target.
func cutPrefix(name string) (kind Kind, service, target string) {
	if !strings.HasPrefix(name, "_") {
		return Node, "", name
	}
	first, rest, _ := strings.Cut(name, ".")
	if target, ok := strings.CutPrefix(rest, rdmaLabel+"."); ok && isServiceName(first[1:]) {
		return Service, first[1:], target
	}
	switch first {
	case pathLabel:
		return Paths, "", rest
	case rdmaLabel:
		return Services, "", rest
	}
	return Node, "", name
}

func isServiceName(name string) bool { return ibarp.Service{Name: name, Port: 1}.Valid() }

// parseTarget finds a Node, a Branch or nothing valid.
func (z Zone) parseTarget(name string) (ibarp.Target, Kind) {
	if z.IsReverse() {
		ip, kind := parseReverse(name)
		return ibarp.Target{IP: ip}, kind
	}
	labels, ok := strings.CutSuffix(name, string(z))
	if !ok {
		return ibarp.Target{}, Invalid
	}
	label, branch, _ := strings.Cut(labels, ".")
	switch branch {
	case "":
		if label == ipLabel || label == guidLabel {
			return ibarp.Target{}, Branch
		}
		if ibarp.ValidName(label) {
			return ibarp.Target{Name: label}, Node
		}
	case ipLabel + ".":
		if ip, ok := parseIP(label); ok {
			return ibarp.Target{IP: ip}, Node
		}
	case guidLabel + ".":
		if guid, ok := parseGUID(label); ok {
			return ibarp.Target{GUID: guid}, Node
		}
	}
	return ibarp.Target{}, Invalid
}

// parseIP reads an address that has hyphens for its dots or colons.
func parseIP(label string) (netip.Addr, bool) {
	if strings.ContainsAny(label, ":%") {
		return netip.Addr{}, false
	}
	if ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", ".")); err == nil {
		return ip, true
	}
	ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", ":"))
	return ip, err == nil && !ip.Is4In6()
}

func parseGUID(label string) (hw.GUID, bool) {
	n, err := strconv.ParseUint(label, 16, 64)
	return hw.GUID(n), err == nil && n != 0 && len(label) == guidDigits
}
