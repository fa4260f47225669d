package plugin

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

func (h *handler) ask(t *testing.T, request *dns.Msg) *dns.Msg {
	t.Helper()
	w := new(lastReply)
	if rcode, _ := h.ServeDNS(t.Context(), w, request); w.reply == nil {
		return new(dns.Msg).SetRcode(request, rcode)
	}
	return w.reply
}

func request(name string, qtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(defaultZone.Host(name), qtype)
}

// inSettledCluster gives test a handler in virtual time, after everyone's announcements.
func inSettledCluster(t *testing.T, test func(*testing.T, *handler)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := simulatedHandler(t)
		if _, err := h.daemon.Load().Cluster().Node(2).Engine.Publish("", query.Service{Name: "nfs", Port: 20049}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		test(t, h)
	})
}

// deface changes all that any plugin could, in place.
func deface(m *dns.Msg) {
	for _, rr := range append(m.Answer, m.Ns...) {
		*rr.Header() = dns.RR_Header{Name: "defaced."}
		switch rr := rr.(type) {
		case *dns.A:
			clear(rr.A)
		case *dns.TXT:
			clear(rr.Txt)
		case *dns.PTR:
			rr.Ptr = ""
		case *dns.SRV:
			rr.Port = 0
		case *dns.RFC3597:
			rr.Rdata = ""
		}
	}
	clear(m.Answer)
}

func TestNoPluginCanChangeAReadyAnswer(t *testing.T) {
	inSettledCluster(t, func(t *testing.T, h *handler) {
		for _, r := range []*dns.Msg{
			request("node02", dns.TypeA), request("node02", dns.TypeAAAA), request("node02", dns.TypeTXT), request("node02", dns.TypePTR),
			request("node02", record.TypeAddress), request("_path.node02", dns.TypeTXT), request("_nfs._rdma.node02", dns.TypeSRV),
		} {
			want := h.ask(t, r).String()
			var askers sync.WaitGroup
			for range 8 {
				askers.Go(func() {
					for range 8 {
						m := h.ask(t, r)
						if m.String() != want {
							t.Errorf("got\n%v\nwant\n%s", m, want)
						}
						deface(m)
					}
				})
			}
			askers.Wait()
			if _, ok := h.ready.table(h.resolver.Files(), r.Question[0].Qtype).Load(r.Question[0].Name); !ok {
				t.Errorf("%v is not kept ready", r.Question[0])
			}
		}
	})
}

func TestReadyAnswerIsForItsOwnQuestion(t *testing.T) {
	inSettledCluster(t, func(t *testing.T, h *handler) {
		h.ask(t, request("node02", dns.TypeA))
		if m := h.ask(t, request("NoDe02", dns.TypeA)); len(m.Answer) != 1 || m.Answer[0].Header().Name != defaultZone.Host("NoDe02") {
			t.Errorf("the name's case is not kept: %v", m)
		}
		chaos, notify := request("node02", dns.TypeA), request("node02", dns.TypeA)
		chaos.Question[0].Qclass, notify.Opcode = dns.ClassCHAOS, dns.OpcodeNotify
		for _, r := range []*dns.Msg{chaos, notify} {
			if m := h.ask(t, r); len(m.Answer) > 0 {
				t.Errorf("%v is answered", r)
			}
		}
	})
}

func TestReadyAnswerEndsWithItsPort(t *testing.T) {
	inSettledCluster(t, func(t *testing.T, h *handler) {
		for rail, i := range h.daemon.Load().Cluster().Node(2).Interfaces {
			h.ask(t, request("node02", dns.TypeA))
			i.Port().Unplug()
			time.Sleep(100 * time.Millisecond)
			if m, want := h.ask(t, request("node02", dns.TypeA)), fmt.Sprintf("10.0.%d.2", 1-rail); len(m.Answer) != 1 || ipOf(m.Answer[0]).String() != want {
				t.Errorf("got %v, want %s", m.Answer, want)
			}
			i.Port().Plug()
			time.Sleep(10 * time.Second)
		}
	})
}

func TestWarmAAllocatesOnlyItsReply(t *testing.T) {
	for _, name := range []string{"node02", "node04"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if allocs := testing.AllocsPerRun(100, warmQuery(t, name, dns.TypeA)); allocs != 1 {
					t.Errorf("%v allocations", allocs)
				}
			})
		})
	}
}
