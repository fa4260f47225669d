package plugin

import (
	"context"
	"errors"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// answer adds the records that the query asks for. Adding none, with no error,
// means that the name exists without them.
func (h *handler) answer(ctx context.Context, q *answering) error {
	switch q.Kind {
	case qname.Node:
		return h.answerNode(ctx, q)
	case qname.Ports:
		return h.answerPorts(ctx, q)
	case qname.Paths:
		return h.answerPaths(ctx, q)
	case qname.Services:
		return h.lookup(ctx, q, resolver.Options{})
	case qname.Service:
		return h.answerService(ctx, q)
	}
	return ibarp.ErrNotFound
}

// typeForANY picks the one type that stands for all (RFC 8482, section 4.1).
func typeForANY(kind qname.Kind) uint16 {
	if kind == qname.Apex {
		return dns.TypeSOA
	}
	return dns.TypeTXT
}

func (h *handler) lookup(ctx context.Context, q *answering, o resolver.Options) error {
	return h.resolver.Lookup(ctx, q.Target, h.options(q, o), &q.node)
}

// options adds what the name and the server block say.
func (h *handler) options(q *answering, o resolver.Options) resolver.Options {
	o.Scope, o.Pool, o.LID, o.AllPorts = h.scope(q), q.Pool, q.LID, o.Full
	return o
}

func (h *handler) scope(q *answering) ibarp.Scope {
	return ibarp.Scope{Among: h.via, Via: q.Scope.Via, PKey: q.Scope.PKey}
}

func (h *handler) answerNode(ctx context.Context, q *answering) error {
	switch {
	case q.Pool != "":
		return h.answerPool(ctx, q)
	case q.LID != 0 && q.qtype == dns.TypePTR:
		return h.answerHolders(ctx, q)
	}
	wholeRecords := q.qtype == dns.TypeTXT || q.qtype == record.TypeAddress
	if err := h.lookup(ctx, q, resolver.Options{Full: wholeRecords, Name: q.qtype == dns.TypePTR}); err != nil {
		return err
	}
	switch {
	case wholeRecords:
		q.addAddresses()
	case q.qtype == dns.TypeA || q.qtype == dns.TypeAAAA:
		q.addIPs(h.answerAll)
	case q.qtype == dns.TypePTR && q.node.Name != "":
		q.add([]byte(h.zoneForNames(q).Host(q.node.Name)))
	}
	return nil
}

func (h *handler) answerPaths(ctx context.Context, q *answering) error {
	if q.qtype != dns.TypeTXT {
		return h.lookup(ctx, q, resolver.Options{})
	}
	routes, err := h.resolver.Routes(ctx, q.Target, h.options(q, resolver.Options{Full: true}), &q.node)
	if errors.Is(err, ibarp.ErrPathsOff) || errors.Is(err, hw.ErrNoPath) {
		return nil
	}
	for i, route := range routes {
		path := record.Path{Path: route.Path, Port: route.Port, Pref: uint16(i), Stale: route.Stale, Derived: route.Derived}
		q.add(path.AppendTXT(nil))
	}
	return err
}

func (h *handler) answerService(ctx context.Context, q *answering) error {
	if err := h.lookup(ctx, q, resolver.Options{Full: q.qtype == dns.TypeTXT}); err != nil {
		return err
	}
	var pref uint16
	for i := range q.node.Endpoints {
		e := &q.node.Endpoints[i]
		for _, s := range e.Services {
			if s.Name == q.Service {
				q.addService(e, s, "", pref, h.zoneForNames(q))
				pref++
			}
		}
	}
	if pref == 0 && (len(q.node.Endpoints) > 0 || h.scope(q) == ibarp.Scope{}) {
		return ibarp.ErrNotFound
	}
	return nil
}

// zoneForNames returns the zone of the names that a PTR or SRV record points to.
func (h *handler) zoneForNames(q *answering) qname.Zone {
	if q.zone.IsReverse() {
		return h.hostZone
	}
	return q.zone
}
