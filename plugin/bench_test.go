package plugin

import (
	"context"
	"log/slog"
	"testing"

	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

func simulatedHandler(tb testing.TB) *handler {
	d, err := daemon.Start(daemon.Config{Simulate: 8, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(d.Stop)
	h := &handler{zones: []qname.Zone{defaultZone}, hostZone: defaultZone}
	h.attach(d)
	return h
}

// warmQuery returns a function that has a handler answer a query from its cache.
func warmQuery(tb testing.TB, name string, qtype uint16) func() {
	h, w, request := simulatedHandler(tb), new(lastReply), new(dns.Msg).SetQuestion(defaultZone.Host(name), qtype)
	query := func() {
		if _, err := h.ServeDNS(context.Background(), w, request); err != nil || len(w.reply.Answer) == 0 {
			tb.Fatalf("%v, %v", w.reply, err)
		}
	}
	query()
	query() // the first has asked the fabric, and such an answer is not kept
	return query
}

type lastReply struct {
	test.ResponseWriter
	reply *dns.Msg
}

func (w *lastReply) WriteMsg(m *dns.Msg) error {
	w.reply = m
	return nil
}

// BenchmarkServeDNS leaves out the server and the network. test/bench has them.
func BenchmarkServeDNS(b *testing.B) {
	for _, host := range []struct{ kind, name string }{{"aware", "node02"}, {"legacy", "node04"}} {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeTXT} {
			b.Run(host.kind+"/"+dns.TypeToString[qtype], func(b *testing.B) {
				query := warmQuery(b, host.name, qtype)
				b.ReportAllocs()
				for b.Loop() {
					query()
				}
			})
		}
	}
}

// BenchmarkServeDNSAfterAChange works each answer out again, from the cache.
func BenchmarkServeDNSAfterAChange(b *testing.B) {
	h, request := simulatedHandler(b), new(dns.Msg).SetQuestion(defaultZone.Host("node02"), dns.TypeTXT)
	b.ReportAllocs()
	for b.Loop() {
		if err := h.resolve(b.Context(), 0, defaultZone, request.Question[0].Name, newReply(request)); err != nil {
			b.Fatal(err)
		}
	}
}
