package plugin

import (
	"context"
	"slices"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// nodeTypes lacks adapters, whose records have no type.
var nodeTypes = map[hw.NodeType]record.NodeType{hw.NodeSwitch: record.Switch, hw.NodeRouter: record.Router}

// answerPorts lists all of a node's ports, or those that have a LID.
func (r *resolution) answerPorts(ctx context.Context) error {
	if r.Target.LID != 0 {
		return r.answerLIDsPorts(ctx)
	}
	node, err := r.resolver.Survey(ctx, r.wholeQuery(), r.lease)
	live := record.Port{Type: nodeTypes[node.Type], Node: node.Name}
	for _, e := range node.Endpoints {
		r.addPort(live, e)
		if live.Type != "" {
			r.addCablesOfSwitch(live, e)
		}
	}
	for _, e := range node.Unreached {
		r.addPort(record.Port{Node: node.Name, Lost: true}, e)
	}
	for _, e := range node.Dead {
		r.addPort(record.Port{Node: node.Name, Lost: true, Dead: true}, e)
	}
	return err
}

func (r *resolution) answerLIDsPorts(ctx context.Context) error {
	answer, err := r.resolver.LIDHolders(ctx, r.query(), r.lease)
	for _, holder := range answer.Holders {
		port := record.Port{Type: nodeTypes[holder.Type], Node: holder.Name, Lost: !holder.Active, Partial: answer.Partial}
		r.addPort(port, holder.Endpoint)
	}
	return err
}

// addPort completes a port record from an endpoint, and adds it.
func (r *resolution) addPort(port record.Port, e query.Endpoint) {
	if port.Type == "" {
		port = r.withCable(port, e)
	}
	port.GID = e.GID
	port.LID = e.LID
	port.Via = e.Via
	port.Device = e.Device.Device
	port.Number = e.Device.Number
	port.Rate = e.Rate
	if e.GID.IsZero() && len(e.IPs) > 0 {
		port.IP = e.IPs[0] // A port that has never answered is known only by its IP.
	}
	isIdentified := !port.GID.IsZero() || port.IP.IsValid()
	if r.qtype == dns.TypeTXT && isIdentified {
		r.addOnce(port.AppendTXT(nil))
	}
}

// answerLIDsNames names each host that has a LID. If several nodes have it, a host with no name goes by its GUID.
func (r *resolution) answerLIDsNames(ctx context.Context) error {
	answer, err := r.resolver.LIDHolders(ctx, r.query(), r.lease)
	holders := answer.Holders
	areSeveral := slices.ContainsFunc(holders, func(h query.LIDHolder) bool { return h.GUID != holders[0].GUID })
	zone := r.zoneForNames()
	for _, holder := range holders {
		if !holder.IsHost() {
			continue
		}
		switch {
		case holder.Name != "":
			r.addOnce([]byte(zone.Host(holder.Name)))
		case areSeveral:
			r.addOnce([]byte(zone.GUID(holder.Endpoint.Port())))
		}
	}
	return err
}
