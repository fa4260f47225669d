package plugin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/fall"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A handler answers the queries of one server block.
type handler struct {
	next  plugin.Handler
	zones []qname.Zone
	// hostZone holds the names that answers in a reverse zone point to.
	hostZone  qname.Zone
	ttl       uint32
	answerAll bool
	// via has the patterns of the interfaces to answer through, with spaces between them.
	via      string
	fall     fall.F
	upstream *upstream // may be nil

	resolver  *resolver.Resolver
	inventory *inventory.Source // may be nil
	views     [len(readyTypes)]view.Edition[*inventory.Inventory, string, records]
	// daemon is atomic because Ready can be called before attach.
	daemon atomic.Pointer[daemon.Daemon]
}

// attach must come before the first query.
func (h *handler) attach(d *daemon.Daemon) {
	var ask resolver.Upstream
	if h.upstream != nil {
		ask = h.upstream.throughChain
	}
	h.resolver, h.inventory = d.NewResolver(ask), d.Inventory()
	h.daemon.Store(d)
}

// Name implements plugin.Handler.
func (h *handler) Name() string { return pluginName }

// Ready implements ready.Readiness.
func (h *handler) Ready() bool {
	d := h.daemon.Load()
	return d != nil && d.Ready()
}

// ServeDNS implements plugin.Handler. Every request has a new goroutine, and to
// grow its stack costs more than a ready answer does, so this frame is kept small.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	question := &r.Question[0]
	name := strings.ToLower(question.Name)
	if ready := h.ready(question.Qtype); ready != nil && question.Qclass == dns.ClassINET && r.Opcode == dns.OpcodeQuery {
		if found, ok := ready.Load(ctx, name); ok && !isUpstreamQuery(ctx) {
			m := newReply(r)
			m.add(found, question.Qtype, h.ttl)
			h.countSuccess(m, name)
			return dns.RcodeSuccess, w.WriteMsg(&m.Msg)
		}
	}
	return h.serveCold(ctx, w, r, name)
}

// readyTypes are those whose answers are kept.
var readyTypes = [...]uint16{dns.TypeA, dns.TypeTXT, dns.TypeAAAA, dns.TypePTR, dns.TypeSRV, record.TypeAddress}

// ready returns the finished answers of a type by name, or nil if none are kept.
func (h *handler) ready(qtype uint16) *view.Table[string, records] {
	i := slices.Index(readyTypes[:], qtype)
	switch {
	case i < 0:
		return nil
	case h.inventory == nil:
		return h.views[i].For(nil)
	}
	return h.views[i].For(h.inventory.Current())
}

func (h *handler) serveCold(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, name string) (int, error) {
	question := &r.Question[0]
	zone, ours := qname.Match(h.zones, name)
	switch {
	case !ours || question.Qclass != dns.ClassINET:
		return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
	case isUpstreamQuery(ctx):
		return h.passOn(ctx, w, r)
	case r.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented, nil
	case question.Qtype == dns.TypeAXFR || question.Qtype == dns.TypeIXFR:
		return dns.RcodeRefused, nil // a cache of whoever was heard is no zone to copy
	}

	m := newReply(r)
	switch err := h.resolve(h.upstream.onBehalfOf(ctx, w), zone, name, m); {
	case err == nil:
		h.countSuccess(m, name)
	case !isAbsent(err):
		answeredServFail.Inc()
		fail(&m.Msg, r, err)
	case h.fall.Through(name):
		fellThrough.Inc()
		return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
	default:
		answeredNXDomain.Inc()
		m.Rcode = dns.RcodeNameError
		m.Ns = append(m.Ns, h.negativeSOA(zone))
	}
	return dns.RcodeSuccess, w.WriteMsg(&m.Msg) // to CoreDNS, success means "written"
}

// countSuccess also gives an answer with no records its SOA.
func (h *handler) countSuccess(m *reply, name string) {
	if len(m.Answer) > 0 {
		answered.Inc()
		return
	}
	answeredNoData.Inc()
	zone, _ := qname.Match(h.zones, name)
	m.Ns = append(m.Ns, h.negativeSOA(zone))
}

// resolve works an answer out, and keeps it ready for as long as it holds.
func (h *handler) resolve(ctx context.Context, zone qname.Zone, name string, m *reply) error {
	q := &answering{Name: zone.Parse(name), zone: zone, qtype: m.Question[0].Qtype}
	ready := h.ready(q.qtype)
	if q.qtype == dns.TypeANY {
		q.qtype = typeForANY(q.Kind)
	}
	if name == string(zone) && h.addAuthority(m, q.qtype) || q.Kind == qname.Apex {
		return nil
	}
	if q.Kind == qname.Branch {
		return h.checkScope(q)
	}
	var lease *view.Lease
	if ready != nil {
		ctx, lease = view.Begin(ctx)
	}
	if err := h.answer(ctx, q); err != nil {
		return err
	}
	both := name + string(q.records) // side by side, which spares each later query a cache miss
	m.add(records(both[len(name):]), q.qtype, h.ttl)
	if ready != nil {
		ready.Store(both[:len(name)], records(both[len(name):]), lease)
	}
	return nil
}

// checkScope finds out whether a name that has only a scope names anything local.
func (h *handler) checkScope(q *answering) error {
	switch engine := h.daemon.Load().Engine(); {
	case q.Scope == ibarp.Scope{}:
		return nil
	case engine == nil:
		return ibarp.ErrOffLink
	default:
		return engine.CheckScope(h.scope(q))
	}
}

func isAbsent(err error) bool {
	return errors.Is(err, ibarp.ErrNotFound) || errors.Is(err, ibarp.ErrOffLink)
}
