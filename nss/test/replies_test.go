//go:build nss

package test

import (
	"math"
	"testing"

	"github.com/miekg/dns"
)

func TestOddReplies(t *testing.T) {
	answering := func(records string) func(*dns.Msg) {
		parsed := parse(t, records)
		return func(m *dns.Msg) { m.Answer = parsed }
	}
	shortAddress := &dns.RFC3597{
		Hdr:   dns.RR_Header{Name: "node02.ib.internal.", Rrtype: dns.TypeA, Class: dns.ClassINET},
		Rdata: "0a00",
	}
	truncateToNothing := func(m *dns.Msg) {
		m.Answer = nil
		m.Truncated = true
	}
	for name, c := range map[string]struct {
		change func(*dns.Msg)
		want   string
	}{
		"an alias":           {answering("node02.ib.internal. CNAME b.example.\nb.example. A 10.0.0.7"), "10.0.0.7"},
		"another's address":  {answering("node03.ib.internal. A 10.0.0.3"), "EAI_NODATA"},
		"another class":      {answering("node02.ib.internal. CH A 10.0.0.3"), "EAI_NODATA"},
		"a short address":    {func(m *dns.Msg) { m.Answer = []dns.RR{shortAddress} }, "EAI_AGAIN"},
		"cut down to none":   {truncateToNothing, "EAI_AGAIN"},
		"not implemented":    {func(m *dns.Msg) { m.Rcode = dns.RcodeNotImplemented }, "EAI_AGAIN"},
		"only AAAA fails":    {failing(dns.TypeAAAA), "10.0.0.2"},
		"A fails, no AAAA":   {failing(dns.TypeA), "EAI_AGAIN"},
		"an error with an A": {func(m *dns.Msg) { m.Rcode = dns.RcodeNameError }, "EAI_NONAME"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.ibarp.alter(c.change)
			h.expect(results{"any node02.ib.internal": c.want})
		})
	}
}

func failing(qtype uint16) func(*dns.Msg) {
	return func(m *dns.Msg) {
		if m.Question[0].Qtype == qtype {
			m.Rcode = dns.RcodeServerFailure
		}
	}
}

func TestPacketsThatAreNotTheReplyAreIgnored(t *testing.T) {
	wrongAnswer := parse(t, "node02.ib.internal. A 10.9.9.9")
	mismatches := []func(*dns.Msg){
		func(m *dns.Msg) { m.Id++ },
		func(m *dns.Msg) { m.Response = false },
		func(m *dns.Msg) { m.Question[0].Name = "node03.ib.internal." },
	}
	onSocketAndPort(t, func(h *host) {
		h.ibarp.sendInstead(func(reply *dns.Msg) [][]byte {
			right := h.ibarp.pack(reply)
			packets := [][]byte{right[:14]}
			if h.ibarp.address != dnsSocket { // On the socket, an empty packet reads as the end.
				packets = append(packets, []byte{})
			}
			for _, mismatch := range mismatches {
				stray := reply.Copy()
				stray.Answer = wrongAnswer
				mismatch(stray)
				packets = append(packets, h.ibarp.pack(stray))
			}
			return append(packets, right, right)
		})
		h.expect(results{"any node02.ib.internal": "10.0.0.2"})
	})
}

func TestAQueryLostOnThePortIsSentAgain(t *testing.T) {
	h := newHostOnPort(t, "")
	lost := false
	h.ibarp.sendInstead(func(reply *dns.Msg) [][]byte {
		if !lost {
			lost = true
			return nil
		}
		return [][]byte{h.ibarp.pack(reply)}
	})
	h.expect(results{"any node02.ib.internal": "10.0.0.2"})
}

func TestAServerThatHangs(t *testing.T) {
	onSocketAndPort(t, func(h *host) {
		h.ibarp.sendInstead(func(*dns.Msg) [][]byte { return nil })
		h.expect(results{"any node02.ib.internal": "EAI_AGAIN"})
	})
}

func TestAServerThatHangsIsAskedOnceForAnAddress(t *testing.T) {
	h := newHostOnPort(t, "reverse yes")
	h.ibarp.sendInstead(func(*dns.Msg) [][]byte { return nil })
	h.expect(results{"reverse 192.0.2.80": "www.site.example"})
	if asked := h.ibarp.questions(); len(asked) != 1 {
		t.Errorf("a reverse lookup asked for %q", asked)
	}
}

func TestALookupOverTheUsersLimitWaitsItsTurn(t *testing.T) {
	h := newHost(t)
	h.ibarp.toRefuse.Store(3)
	h.expect(results{"any node02.ib.internal": "10.0.0.2"})
}

func TestALookupThatNeverGetsItsTurnIsTryAgain(t *testing.T) {
	h := newHost(t)
	h.ibarp.toRefuse.Store(math.MaxInt32)
	h.expect(results{"any node02.ib.internal": "EAI_AGAIN"})
	const mostTries = 3000/20 + 1 // The module pauses for 20 ms, and gives up after 3 s.
	if tries := h.ibarp.connections.Load(); tries > mostTries {
		t.Errorf("the module connected %d times", tries)
	}
	h.site.expectNoQuestion()
}

func TestAServerOfAnotherZone(t *testing.T) {
	h := newHost(t)
	h.ibarp.alter(func(m *dns.Msg) { m.Rcode = dns.RcodeRefused })
	h.site.add("node02.ib.internal. A 10.0.1.2")
	h.expect(results{"any node02.ib.internal": "10.0.1.2"})
	h.expectReason("node02.ib.internal: the server does not serve this zone")
}
