package plugin

import (
	"encoding/binary"
	"net"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
)

// records is a finished answer: the data of each record, behind two bytes of length.
// Being a string, it is shared by all replies and no plugin can change it.
//
// The data is the bytes of an IP, the text of a TXT or a PTR, the hex of a binary
// record, or an SRV's priority and port and then its target.
type records string

func appendRecord(to, data []byte) []byte {
	return append(binary.BigEndian.AppendUint16(to, uint16(len(data))), data...)
}

func uint16At(s records) uint16 { return uint16(s[0])<<8 | uint16(s[1]) }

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

// header has the name as it was asked, letter case and all.
func (m *reply) header(rrtype uint16, ttl uint32) dns.RR_Header {
	return dns.RR_Header{Name: m.Question[0].Name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}

func (m *reply) add(rs records, rrtype uint16, ttl uint32) {
	for rs != "" {
		data := rs[2 : 2+int(uint16At(rs))]
		rs = rs[2+len(data):]
		var rr dns.RR
		if rrtype == dns.TypeA && len(m.Answer) == 0 {
			m.a.A, rr = append(m.ip[:0], data...), &m.a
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
		txt := &struct {
			dns.TXT
			strings [1]string // in the same allocation
		}{}
		txt.Txt = append(txt.strings[:0], string(data))
		return &txt.TXT
	}
	return &dns.RFC3597{Rdata: string(data)}
}

const (
	// nameServer is the zone's only one: every host runs its own, with its own answers.
	nameServer = "localhost."
	// negativeTTL is the SOA's minimum, in seconds.
	negativeTTL = 1
)

// addAuthority adds the zone's SOA or NS, and reports whether the query was for one of them.
func (h *handler) addAuthority(m *reply, qtype uint16) bool {
	switch qtype {
	case dns.TypeSOA:
		m.Answer = append(m.Answer, newSOA(m.Question[0].Name, h.hostZone, h.ttl))
	case dns.TypeNS:
		m.Answer = append(m.Answer, &dns.NS{Hdr: m.header(qtype, h.ttl), Ns: nameServer})
	}
	return len(m.Answer) > 0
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
