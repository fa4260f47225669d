package plugin

import (
	"encoding/hex"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

func (h *handler) header(q *query) dns.RR_Header {
	return dns.RR_Header{Name: q.owner, Rrtype: q.qtype, Class: dns.ClassINET, Ttl: h.ttl}
}

// addIPs adds the A or AAAA record of the best endpoint that has one, or of each.
func (h *handler) addIPs(q *query, m *reply) {
	for i := range q.node.Endpoints {
		ip, ok := firstUsable(q.ipsOf(&q.node.Endpoints[i]), q.qtype)
		if ok && !hasIP(m.Answer, ip) {
			h.addIP(q, m, ip)
		}
		if ok && !h.answerAll {
			return
		}
	}
}

func firstUsable(ips []netip.Addr, qtype uint16) (netip.Addr, bool) {
	for _, ip := range ips {
		if ip.Is4() == (qtype == dns.TypeA) && !ip.IsLinkLocalUnicast() {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

// hasIP finds an IP that endpoints in different partitions both hold.
func hasIP(records []dns.RR, ip netip.Addr) bool {
	return slices.ContainsFunc(records, func(rr dns.RR) bool { return ipOf(rr) == ip })
}

// ipOf returns the address in an A or AAAA record, and zero for any other.
func ipOf(rr dns.RR) netip.Addr {
	var raw net.IP
	switch rr := rr.(type) {
	case *dns.A:
		raw = rr.A
	case *dns.AAAA:
		raw = rr.AAAA
	}
	ip, _ := netip.AddrFromSlice(raw)
	return ip.Unmap()
}

func (h *handler) addIP(q *query, m *reply, ip netip.Addr) {
	switch {
	case ip.Is6():
		m.Answer = append(m.Answer, &dns.AAAA{Hdr: h.header(q), AAAA: ip.AsSlice()})
	case len(m.Answer) > 0:
		m.Answer = append(m.Answer, &dns.A{Hdr: h.header(q), A: ip.AsSlice()})
	default:
		m.ip = ip.As4()
		m.a = dns.A{Hdr: h.header(q), A: m.ip[:]}
		m.Answer = append(m.Answer, &m.a)
	}
}

var recordKinds = [...]record.Kind{
	ibarp.Legacy:       record.Legacy,
	ibarp.Aware:        record.Aware,
	ibarp.Unidentified: record.Unidentified,
	ibarp.Static:       record.Static,
}

// addAddresses adds each endpoint's address record, as text or in binary.
func (h *handler) addAddresses(q *query, m *reply) {
	for i := range q.node.Endpoints {
		e := &q.node.Endpoints[i]
		address := record.Address{
			GUID: q.node.GUID, GID: e.GID, LID: e.LID, QPN: e.QPN, PKey: e.PKey,
			IPs: q.ipsOf(e), Via: e.Via, Pref: uint16(i), Kind: recordKinds[e.Kind],
		}
		if q.qtype == dns.TypeTXT {
			q.text = address.AppendTXT(q.text[:0])
			h.addTXT(q, m)
		} else {
			q.text = address.AppendRData(q.text[:0])
			m.Answer = append(m.Answer, &dns.RFC3597{Hdr: h.header(q), Rdata: hex.EncodeToString(q.text)})
		}
	}
}

// addTXT adds q.text as a record.
func (h *handler) addTXT(q *query, m *reply) {
	txt := &struct {
		dns.TXT
		strings [1]string // in the same allocation
	}{}
	txt.Hdr, txt.Txt = h.header(q), append(txt.strings[:0], string(q.text))
	m.Answer = append(m.Answer, &txt.TXT)
}

func (h *handler) addService(q *query, m *reply, e *ibarp.Endpoint, s ibarp.Service, pref uint16) {
	ips := q.ipsOf(e)
	switch q.qtype {
	case dns.TypeTXT:
		service := record.Service{
			GID: e.GID, LID: e.LID, PKey: e.PKey, Port: s.Port, QPN: s.QPN, QKey: s.QKey,
			IPs: ips, Via: e.Via, Pref: pref,
		}
		q.text = service.AppendTXT(q.text[:0])
		h.addTXT(q, m)
	case dns.TypeSRV:
		// The host's name could lead to an endpoint that lacks the service.
		zone := h.zoneForNames(q)
		target := zone.GUID(e.GID.GUID())
		if len(ips) > 0 {
			target = zone.IP(ips[0])
		}
		m.Answer = append(m.Answer, &dns.SRV{Hdr: h.header(q), Priority: pref, Port: s.Port, Target: target})
	}
}

const (
	// nameServer is the zone's only one: every host runs its own, with its own answers.
	nameServer = "localhost."
	// negativeTTL is the SOA's minimum, in seconds.
	negativeTTL = 1
)

// addAuthority adds the zone's SOA or NS, and reports whether the query was for one of them.
func (h *handler) addAuthority(q *query, m *reply) bool {
	if q.qtype != dns.TypeSOA && q.qtype != dns.TypeNS || !strings.EqualFold(q.owner, string(q.zone)) {
		return false
	}
	if q.qtype == dns.TypeSOA {
		m.Answer = append(m.Answer, newSOA(q.owner, h.hostZone, h.ttl))
	} else {
		m.Answer = append(m.Answer, &dns.NS{Hdr: h.header(q), Ns: nameServer})
	}
	return true
}

func (h *handler) negativeSOA(zone qname.Zone) dns.RR {
	return newSOA(string(zone), h.hostZone, min(h.ttl, negativeTTL))
}

// newSOA fills in the serial and the timers for form's sake: no secondary reads them.
func newSOA(owner string, mailZone qname.Zone, ttl uint32) *dns.SOA {
	return &dns.SOA{
		Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: ttl},
		Ns:  nameServer, Mbox: mailZone.Host("hostmaster"),
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: negativeTTL,
	}
}
