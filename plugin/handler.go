package plugin

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/fall"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/daemon"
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
	fall      fall.F
	upstream  *upstream // may be nil

	resolver *resolver.Resolver
	// daemon is atomic because Ready can be called before attach.
	daemon atomic.Pointer[daemon.Daemon]
}

// attach must come before the first query.
func (h *handler) attach(d *daemon.Daemon) {
	var ask resolver.Upstream
	if h.upstream != nil {
		ask = h.upstream.throughChain
	}
	h.resolver = d.NewResolver(ask)
	h.daemon.Store(d)
}

// Name implements plugin.Handler.
func (h *handler) Name() string { return pluginName }

// Ready implements ready.Readiness.
func (h *handler) Ready() bool {
	d := h.daemon.Load()
	return d != nil && d.Ready()
}

// A query is a question about one of our zones, with room to work it out. It is
// pooled and not on the stack: every request has a new goroutine, and growing its
// stack costs more than a lookup does.
type query struct {
	qname.Name
	zone qname.Zone
	// owner is the name as it was asked, letter case and all.
	owner string
	qtype uint16
	node  ibarp.Node
	text  []byte
}

var queries = sync.Pool{New: func() any { return new(query) }}

// ServeDNS implements plugin.Handler.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	question := &r.Question[0]
	name := strings.ToLower(question.Name)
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

	q := queries.Get().(*query)
	q.Name, q.zone, q.owner, q.qtype = zone.Parse(name), zone, question.Name, question.Qtype
	m := newReply(r)
	err := h.answer(h.upstream.onBehalfOf(ctx, w), q, m)
	queries.Put(q)

	switch {
	case err == nil && len(m.Answer) > 0:
		answered.Inc()
	case err == nil:
		answeredNoData.Inc()
		m.Ns = append(m.Ns, h.negativeSOA(zone))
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

func isAbsent(err error) bool {
	return errors.Is(err, ibarp.ErrNotFound) || errors.Is(err, ibarp.ErrOffLink)
}

// A reply is a message with room for the usual answer, one address, so that it
// takes a single allocation. It is never reused: other plugins keep and change it.
type reply struct {
	dns.Msg
	question [1]dns.Question
	answer   [2]dns.RR
	a        dns.A
	ip       [4]byte
}

func newReply(r *dns.Msg) *reply {
	m := new(reply)
	m.MsgHdr = dns.MsgHdr{
		Id: r.Id, Response: true, Authoritative: true,
		RecursionDesired: r.RecursionDesired, CheckingDisabled: r.CheckingDisabled,
	}
	m.Question = append(m.question[:0], r.Question[0])
	m.Answer = m.answer[:0]
	return m
}
