package plugin

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// answerPorts lists all of a node's ports, or those that have a LID.
func (h *handler) answerPorts(ctx context.Context, q *answering) error {
	if q.LID != 0 {
		holders, err := h.resolver.Holders(ctx, q.LID, h.scope(q))
		for _, holder := range holders {
			q.addPorts(record.Port{Node: holder.Name, Lost: !holder.Active, Partial: holder.Partial}, holder.Endpoints)
		}
		return err
	}
	if err := h.lookup(ctx, q, resolver.Options{Full: true, Name: true, Survey: true}); err != nil {
		return err
	}
	q.addPorts(record.Port{Node: q.node.Name}, q.node.Endpoints)
	q.addPorts(record.Port{Node: q.node.Name, Lost: true}, q.node.Unreached)
	q.addPorts(record.Port{Node: q.node.Name, Lost: true, Dead: true}, q.node.Dead)
	return nil
}

// addPorts completes a record for each endpoint.
func (q *answering) addPorts(port record.Port, endpoints []ibarp.Endpoint) {
	for _, e := range endpoints {
		port.GID, port.IP, port.LID, port.Via = e.GID, netip.Addr{}, e.LID, e.Via
		if port.Device, port.Number, port.Rate = e.Device.Device, e.Device.Number, e.Rate; e.GID.IsZero() && len(e.IPs) > 0 {
			port.IP = e.IPs[0]
		}
		if q.qtype == dns.TypeTXT && (!e.GID.IsZero() || port.IP.IsValid()) {
			q.addOnce(port.AppendTXT(nil))
		}
	}
}

// answerHolders names each node that has a LID. Among several, one with no name goes by its GUID.
func (h *handler) answerHolders(ctx context.Context, q *answering) error {
	holders, err := h.resolver.Holders(ctx, q.LID, h.scope(q))
	several := slices.ContainsFunc(holders, func(other ibarp.Holder) bool { return other.GUID != holders[0].GUID })
	for _, holder := range holders {
		if zone := h.zoneForNames(q); holder.Name != "" {
			q.addOnce([]byte(zone.Host(holder.Name)))
		} else if several {
			q.addOnce([]byte(zone.GUID(holder.Endpoints[0].GID.GUID())))
		}
	}
	return err
}

// addOnce keeps to DNS's rule that no two records of an answer are the same.
func (q *answering) addOnce(data []byte) {
	for rs := records(q.records); rs != ""; rs = rs[2+uint16At(rs):] {
		if rs[2:2+uint16At(rs)] == records(data) {
			return
		}
	}
	q.add(data)
}
