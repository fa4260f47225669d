package plugin

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/fall"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver"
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
	via  string
	fall fall.F
	// upstream may be nil.
	upstream *upstream

	resolver *resolver.Resolver
	ready    readyAnswers
	// daemon is atomic because Ready can be called before attach.
	daemon atomic.Pointer[daemon.Daemon]
}

// attach must come before the first query.
func (h *handler) attach(d *daemon.Daemon) {
	var upstream resolver.Upstream
	if h.upstream != nil {
		upstream = resolver.Upstream{Suffix: h.upstream.suffix, Ask: h.upstream.throughChain}
	}
	h.resolver = d.NewResolver(upstream)
	h.daemon.Store(d)
}

// Name implements plugin.Handler.
func (h *handler) Name() string { return pluginName }

// Ready implements ready.Readiness.
func (h *handler) Ready() bool {
	d := h.daemon.Load()
	return d != nil && d.Ready()
}

// ServeDNS implements plugin.Handler.
//
// Every request has a new goroutine, and growing its stack costs more than
// a ready answer does. So this function has a small frame, and leaves the rest to serveCold.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	name := strings.ToLower(r.Question[0].Name)
	found, ok := h.findReady(ctx, r, name)
	if !ok {
		return h.serveCold(ctx, w, r, name)
	}
	m := newReply(r)
	m.add(found, r.Question[0].Qtype, h.ttl)
	h.finishSuccess(m, name)
	return dns.RcodeSuccess, w.WriteMsg(&m.Msg)
}

// findReady returns the ready answer to a request, if there is one.
func (h *handler) findReady(ctx context.Context, r *dns.Msg, name string) (records, bool) {
	question := &r.Question[0]
	table := h.ready.table(h.resolver.Files(), question.Qtype)
	if table == nil || question.Qclass != dns.ClassINET || r.Opcode != dns.OpcodeQuery {
		return "", false
	}
	found, ok := table.Load(name)
	if !ok || isUpstreamQuery(ctx) {
		return "", false
	}
	return records(found), true
}

func (h *handler) serveCold(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, name string) (int, error) {
	question := &r.Question[0]
	zone, isOurs := qname.Match(h.zones, name)
	switch {
	case !isOurs || question.Qclass != dns.ClassINET:
		return plugin.NextOrFailure(pluginName, h.next, ctx, w, r)
	case isUpstreamQuery(ctx):
		return h.passOn(ctx, w, r)
	case r.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented, nil
	case question.Qtype == dns.TypeAXFR || question.Qtype == dns.TypeIXFR:
		return dns.RcodeRefused, nil // The cache has only the hosts that were heard, so there is no whole zone to copy.
	}

	m := newReply(r)
	err := h.resolve(h.upstream.onBehalfOf(ctx, w), askerOf(ctx, w), zone, name, m)
	switch {
	case err == nil:
		h.finishSuccess(m, name)
	case !query.IsAbsent(err):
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
	return dns.RcodeSuccess, w.WriteMsg(&m.Msg) // To CoreDNS, success means that a reply has been written.
}

// finishSuccess counts a reply, and gives one with no records its SOA.
func (h *handler) finishSuccess(m *reply, name string) {
	if len(m.Answer) > 0 {
		answered.Inc()
		return
	}
	answeredNoData.Inc()
	zone, _ := qname.Match(h.zones, name)
	m.Ns = append(m.Ns, h.negativeSOA(zone))
}

// resolve works an answer out, and keeps it ready for as long as its lease holds.
func (h *handler) resolve(ctx context.Context, asker query.Asker, zone qname.Zone, name string, m *reply) error {
	qtype := m.Question[0].Qtype
	table := h.ready.table(h.resolver.Files(), qtype)
	r := &resolution{handler: h, Name: zone.Parse(name), zone: zone, qtype: qtype, asker: asker, lease: view.NewLease()}
	r.Scope.Among = h.via
	if qtype == dns.TypeANY {
		r.qtype = typeForANY(r.Kind)
	}
	if name == string(zone) && (r.qtype == dns.TypeSOA || r.qtype == dns.TypeNS) {
		h.addAuthority(m, r.qtype)
		return nil
	}
	if err := r.run(ctx); err != nil {
		return err
	}
	m.add(records(r.records), r.qtype, h.ttl)
	if table != nil {
		table.Store(name, string(r.records), r.lease)
	}
	return nil
}

// typeForANY picks the one type that stands for all (RFC 8482, section 4.1).
func typeForANY(kind qname.Kind) uint16 {
	if kind == qname.Apex {
		return dns.TypeSOA
	}
	return dns.TypeTXT
}
