package plugin

import (
	"net"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

// A reply is a message with room for the usual answer, which is one address. It so
// takes a single allocation. It is never reused, because other plugins keep and change it.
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

// header returns a record's header, with the name in the letter case in which it was asked.
func (m *reply) header(rrtype uint16, ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: m.Question[0].Name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}

func (m *reply) add(rs records, rrtype uint16, ttl uint32) {
	for rs != "" {
		var data records
		data, rs = rs.cut()
		var rr dns.RR
		if rrtype == dns.TypeA && len(m.Answer) == 0 {
			m.a.A = append(m.ip[:0], data...)
			rr = &m.a
		} else {
			rr = newRR(rrtype, data)
		}
		*rr.Header() = m.header(rrtype, ttl)
		m.Answer = append(m.Answer, rr)
	}
}

func newRR(rrtype uint16, data records) dns.RR {
	switch rrtype {
	case dns.TypeA:
		return &dns.A{A: net.IP(data)}
	case dns.TypeAAAA:
		return &dns.AAAA{AAAA: net.IP(data)}
	case dns.TypePTR:
		return &dns.PTR{Ptr: string(data)}
	case dns.TypeSRV:
		return &dns.SRV{Priority: uint16At(data), Port: uint16At(data[2:]), Target: string(data[4:])}
	case dns.TypeTXT:
		// The record and its list of strings take one allocation.
		txt := &struct {
			dns.TXT
			strings [1]string
		}{}
		txt.Txt = append(txt.strings[:0], string(data))
		return &txt.TXT
	}
	return &dns.RFC3597{Rdata: string(data)}
}

const (
	// nameServer is the zone's only name server. Every host runs its own, with its own answers.
	nameServer = "localhost."
	// negativeTTL is the SOA's minimum, in seconds.
	negativeTTL = 1
)

// addAuthority adds the zone's SOA or its NS record.
func (h *handler) addAuthority(m *reply, qtype uint16) {
	if qtype == dns.TypeSOA {
		m.Answer = append(m.Answer, newSOA(m.Question[0].Name, h.hostZone, h.ttl))
	} else {
		m.Answer = append(m.Answer, &dns.NS{Hdr: m.header(qtype, h.ttl), Ns: nameServer})
	}
}

func (h *handler) negativeSOA(zone qname.Zone) dns.RR {
	return newSOA(string(zone), h.hostZone, min(h.ttl, negativeTTL))
}

// newSOA gives the serial and the timers fixed values, since no secondary server reads them.
func newSOA(owner string, mailZone qname.Zone, ttl uint32) *dns.SOA {
	return &dns.SOA{
		Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: ttl},
		Ns:  nameServer, Mbox: mailZone.Host("hostmaster"),
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: negativeTTL,
	}
}
