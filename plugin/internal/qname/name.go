package qname

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	ipLabel    = "ip"
	guidLabel  = "guid"
	lidLabel   = "lid"
	poolLabel  = "svc"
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
	// Node is TARGET.
	Node
	// Paths is _path.TARGET.
	Paths
	// Services is _rdma.TARGET, which has no records of its own.
	Services
	// Service is _NAME._rdma.TARGET.
	Service
	// Ports is _ports.TARGET, or with no target this host's.
	Ports
)

// A Name is the meaning of a DNS name.
type Name struct {
	Kind Kind
	// One of Target, LID and Pool is set.
	Target ibarp.Target
	LID    hw.LID
	Pool   string
	Scope  ibarp.Scope
	// ScopeLabels spell the scope, each with its dot.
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
	kind, service, name := cutPrefix(name)
	name, scope, labels, ok := z.cutScope(name)
	n := z.parseTarget(name)
	switch atTop := name == string(z); {
	case !ok:
	case n.Kind == Node, kind == Ports && atTop && !z.IsReverse():
		n.Kind, n.Service, n.Scope, n.ScopeLabels = kind, service, scope, labels
		return n
	case kind == Node && atTop && labels == "":
		return Name{Kind: Apex}
	case kind == Node && (atTop || n.Kind == Branch):
		return Name{Kind: Branch, Scope: scope}
	}
	return Name{}
}

// cutPrefix takes off the labels that say what is wanted of a target.
func cutPrefix(name string) (kind Kind, service, below string) {
	if !strings.HasPrefix(name, "_") {
		return Node, "", name
	}
	first, rest, _ := strings.Cut(name, ".")
	if below, ok := strings.CutPrefix(rest, rdmaLabel+"."); ok && isServiceName(first[1:]) {
		return Service, first[1:], below
	}
	switch first {
	case pathLabel:
		return Paths, "", rest
	case portsLabel:
		return Ports, "", rest
	case rdmaLabel:
		return Services, "", rest
	}
	return Node, "", name
}

func isServiceName(name string) bool { return ibarp.Service{Name: name, Port: 1}.Valid() }

// parseTarget finds a Node, a Branch or nothing valid.
func (z Zone) parseTarget(name string) Name {
	if z.IsReverse() {
		ip, kind := parseReverse(name)
		return Name{Kind: kind, Target: ibarp.Target{IP: ip}}
	}
	labels, ok := strings.CutSuffix(name, string(z))
	if !ok {
		return Name{}
	}
	n := Name{Kind: Node}
	switch label, branch, _ := strings.Cut(labels, "."); branch {
	case "":
		if label == ipLabel || label == guidLabel {
			return Name{Kind: Branch}
		}
		n.Target.Name, ok = label, ibarp.ValidName(label)
	case ipLabel + ".":
		n.Target.IP, ok = parseIP(label)
	case guidLabel + ".":
		n.Target.GUID, ok = parseGUID(label)
	case lidLabel + ".":
		n.LID, ok = query.ParseLID(label)
	case poolLabel + ".":
		n.Pool, ok = label, isServiceName(label)
	default:
		ok = false
	}
	if !ok {
		return Name{}
	}
	return n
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
