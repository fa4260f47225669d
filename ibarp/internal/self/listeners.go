package self

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file says where a published port is offered.

// Listeners is what the host has last said of the published ports.
type Listeners struct {
	// AreKnown is false if the host cannot tell. Every port is then offered.
	AreKnown bool
	Addrs    []netip.AddrPort
}

// SetListeners takes the host's word on its listeners, and reports whether that is news.
func (n *Node) SetListeners(listeners Listeners) (changes []Change, isNews bool) {
	sorted := slices.SortedFunc(slices.Values(listeners.Addrs), netip.AddrPort.Compare)
	listeners.Addrs = slices.Compact(sorted)
	if listeners.AreKnown == n.listeners.AreKnown && slices.Equal(listeners.Addrs, n.listeners.Addrs) {
		return nil, false
	}
	n.listeners = listeners
	return n.commit(), true
}

// offers reports whether a link's record has a service. A listener at a copy
// of another link's IP does not count, since a pool's answer gives the link's own IP.
func (n *Node) offers(p *Publication, l *Link) bool {
	if !p.isOn(l.Name) {
		return false
	}
	if p.Port == 0 || !n.listeners.AreKnown {
		return true
	}
	isListenedAt := func(prefix netip.Prefix) bool { return hw.ListensAt(n.listeners.Addrs, p.Port, prefix.Addr()) }
	listensAtEveryIP := isListenedAt(netip.Prefix{})
	return listensAtEveryIP || slices.ContainsFunc(l.OwnPrefixes(), isListenedAt)
}

// Withheld returns the services that have a link, but are offered on none for lack of a listener.
func (n *Node) Withheld() []*Publication {
	var withheld []*Publication
	for _, p := range n.Services {
		hasLink := n.Links.Any(func(l *Link) bool { return p.isOn(l.Name) })
		isOffered := n.Links.Any(func(l *Link) bool { return n.offers(p, l) })
		if hasLink && !isOffered {
			withheld = append(withheld, p)
		}
	}
	return withheld
}

// ServicePorts returns the port of each service that has one.
func (n *Node) ServicePorts() []uint16 {
	var ports []uint16
	for _, p := range n.Services {
		if p.Port != 0 {
			ports = append(ports, p.Port)
		}
	}
	return ports
}

// PrimaryIPs returns the first IP in the record of each link that has one.
func (n *Node) PrimaryIPs() []netip.Addr {
	var ips []netip.Addr
	for _, l := range n.Links {
		if len(l.Advertised.IPs) > 0 {
			ips = append(ips, l.Advertised.IPs[0])
		}
	}
	return ips
}
