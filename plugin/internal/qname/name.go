package qname

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	ipLabel    = "ip"
	guidLabel  = "guid"
	lidLabel   = "lid"
	poolLabel  = "svc"
	viaLabel   = "via"
	pkeyLabel  = "pkey"
	pathLabel  = "_path"
	portsLabel = "_ports"
	rdmaLabel  = "_rdma"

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
	// BranchOrNode is a name that has names below it, and that a host may have too, such as svc.ZONE.
	BranchOrNode
	// Node is TARGET.
	Node
	// Paths is _path.TARGET.
	Paths
	// Services is _rdma.TARGET, which has no records of its own.
	Services
	// Service is _NAME._rdma.TARGET.
	Service
	// Ports is _ports.TARGET. With no target, it means this host's ports.
	Ports
)

// A Name is the meaning of a DNS name.
type Name struct {
	Kind   Kind
	Target query.Target
	Scope  query.Scope
	// ScopeLabels spells the scope as it was asked, each label with its dot.
	ScopeLabels string
	// Service is a service's NAME, without its underscore.
	Service string
}

// Parse reads a name that the zone holds. A zone for one address, such as
// 2.0.0.10.in-addr.arpa, has a Node and not an Apex at its top.
func (z Zone) Parse(name string) Name {
	if strings.Contains(name, `\`) {
		return Name{}
	}
	var n Name
	n.Kind, n.Service, name = cutPrefix(name)
	name, ok := z.cutScope(name, &n)
	if !ok {
		return Name{}
	}
	target, targetKind := z.parseTarget(name)
	n.Target = target
	hasNoPrefix := n.Kind == Node
	hasNoTarget := name == string(z)
	switch {
	case targetKind == Node && hasNoPrefix && hasNamesBelow(target.Name):
		n.Kind = BranchOrNode
		return n
	case targetKind == Node:
		return n
	case n.Kind == Ports && hasNoTarget && !z.IsReverse():
		return n
	case hasNoPrefix && hasNoTarget && n.ScopeLabels == "":
		return Name{Kind: Apex}
	case hasNoPrefix && hasNoTarget, hasNoPrefix && targetKind == Branch:
		n.Kind = Branch
		return n
	}
	return Name{}
}

func hasNamesBelow(label string) bool {
	return slices.Contains([]string{poolLabel, lidLabel, viaLabel, pkeyLabel}, label)
}

// cutPrefix takes off the labels that say what is wanted of a target. With no such labels, the kind is Node.
func cutPrefix(name string) (kind Kind, service, rest string) {
	first, rest, _ := strings.Cut(name, ".")
	service, hasUnderscore := strings.CutPrefix(first, "_")
	target, isUnderRDMA := strings.CutPrefix(rest, rdmaLabel+".")
	switch {
	case hasUnderscore && isUnderRDMA && query.ValidService(service):
		return Service, service, target
	case first == pathLabel:
		return Paths, "", rest
	case first == portsLabel:
		return Ports, "", rest
	case first == rdmaLabel:
		return Services, "", rest
	}
	return Node, "", name
}

// cutScope takes the scope's labels from before the zone, and puts the scope in n. It reports false if they are malformed.
func (z Zone) cutScope(name string, n *Name) (rest string, ok bool) {
	labels, isBelowZone := strings.CutSuffix(name, "."+string(z))
	if !isBelowZone || z.IsReverse() {
		return name, true
	}
	targetLabels, scope, ok := query.CutScope(labels)
	if targetLabels != "" {
		targetLabels += "."
	}
	n.Scope = scope
	n.ScopeLabels = strings.TrimPrefix(labels+".", targetLabels)
	return targetLabels + string(z), ok
}

// parseTarget reads a name that has neither a prefix nor a scope. The kind is Node, Branch or Invalid.
func (z Zone) parseTarget(name string) (query.Target, Kind) {
	if z.IsReverse() {
		ip, kind := parseReverse(name)
		return query.Target{IP: ip}, kind
	}
	labels, ok := strings.CutSuffix(name, "."+string(z))
	if !ok {
		return query.Target{}, Invalid
	}
	if labels == ipLabel || labels == guidLabel {
		return query.Target{}, Branch
	}
	target, ok := parseLabels(labels)
	if !ok {
		return query.Target{}, Invalid
	}
	return target, Node
}

func parseLabels(labels string) (target query.Target, ok bool) {
	label, branch, _ := strings.Cut(labels, ".")
	switch branch {
	case "":
		return query.Target{Name: label}, query.ValidName(label)
	case poolLabel:
		return query.Target{Pool: label}, query.ValidService(label)
	case ipLabel:
		target.IP, ok = parseIP(label)
	case guidLabel:
		target.GUID, ok = parseGUID(label)
	case lidLabel:
		target.LID, ok = query.ParseLID(label)
	}
	return target, ok
}

// parseIP is stricter than the parser for people, so that an address has few spellings in DNS.
func parseIP(label string) (netip.Addr, bool) {
	ip, ok := query.ParseIPLabel(label)
	return ip, ok && !ip.Is4In6() && !strings.Contains(label, ":")
}

func parseGUID(label string) (hw.GUID, bool) {
	n, err := strconv.ParseUint(label, 16, 64)
	return hw.GUID(n), err == nil && n != 0 && len(label) == guidDigits
}
