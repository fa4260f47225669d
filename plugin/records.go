package plugin

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// records is a finished answer: the data of each record, behind its length.
// It is a string so that all replies can share it, and no plugin can change it.
//
// The data is the bytes of an IP, the text of a TXT or a PTR, the hex of a binary
// record, or an SRV's priority and port and then its target.
type records string

// lengthLen is the size of each record's length.
const lengthLen = 2

// cut returns the first record's data, and the records after it.
func (rs records) cut() (data, rest records) {
	end := lengthLen + int(uint16At(rs))
	return rs[lengthLen:end], rs[end:]
}

func uint16At(s records) uint16 { return uint16(s[0])<<8 | uint16(s[1]) }

func (r *resolution) add(data []byte) {
	r.records = binary.BigEndian.AppendUint16(r.records, uint16(len(data)))
	r.records = append(r.records, data...)
}

// addOnce keeps to DNS's rule that no two records of an answer are the same.
func (r *resolution) addOnce(data []byte) {
	rest := records(r.records)
	for rest != "" {
		var earlier records
		earlier, rest = rest.cut()
		if earlier == records(data) {
			return
		}
	}
	r.add(data)
}

// ipsOf returns an endpoint's IPs, with the one that was asked for first.
func (r *resolution) ipsOf(e *query.Endpoint) []netip.Addr {
	i := slices.Index(e.IPs, r.Target.IP)
	if i <= 0 {
		return e.IPs
	}
	return slices.Concat(e.IPs[i:i+1], e.IPs[:i], e.IPs[i+1:])
}

// addIPs adds the A or AAAA record of the best endpoint that has one. Under "answer all", it adds that of each endpoint.
func (r *resolution) addIPs(node query.Answer) {
	isWanted := func(ip netip.Addr) bool { return ip.Is4() == (r.qtype == dns.TypeA) && !ip.IsLinkLocalUnicast() }
	for i := range node.Endpoints {
		ips := r.ipsOf(&node.Endpoints[i])
		first := slices.IndexFunc(ips, isWanted)
		if first < 0 {
			continue
		}
		r.addOnce(ips[first].AsSlice()) // Endpoints in different partitions can hold the same IP.
		if !r.answerAll {
			return
		}
	}
}

// addAddresses adds each endpoint's address record, as text or in binary.
func (r *resolution) addAddresses(node query.Answer) {
	for i := range node.Endpoints {
		e := &node.Endpoints[i]
		address := record.Address{
			GUID:   node.GUID,
			GID:    e.GID,
			LID:    e.LID,
			QPN:    e.QPN,
			PKey:   e.PKey,
			IPs:    r.ipsOf(e),
			Via:    e.Via,
			Pref:   uint16(i),
			Kind:   record.KindOf(e.Kind),
			Device: e.Device.Device,
			Port:   e.Device.Number,
			Source: e.Source,
		}
		if e.Kind == query.Aware { // A file's rate may be long out of date.
			address.Rate = e.Rate
		}
		if r.qtype == dns.TypeTXT {
			r.add(address.AppendTXT(nil))
		} else {
			r.add(hex.AppendEncode(nil, address.AppendRData(nil)))
		}
	}
}

// addService adds a service's TXT or SRV record. Only a pool's records name the node.
func (r *resolution) addService(e *query.Endpoint, s query.Service, node string, pref uint16) {
	switch r.qtype {
	case dns.TypeTXT:
		service := record.Service{
			GID:    e.GID,
			LID:    e.LID,
			PKey:   e.PKey,
			Port:   s.Port,
			QPN:    s.QPN,
			QKey:   s.QKey,
			IPs:    r.ipsOf(e),
			Via:    e.Via,
			Pref:   pref,
			Node:   node,
			Source: e.Source,
		}
		r.add(service.AppendTXT(nil))
	case dns.TypeSRV:
		data := binary.BigEndian.AppendUint16(nil, pref)
		data = binary.BigEndian.AppendUint16(data, s.Port)
		r.add(append(data, r.nameOfEndpoint(e)...))
	}
}

// nameOfEndpoint returns a name that leads to one endpoint, within the question's
// scope. The host's name could lead to an endpoint that lacks the service.
func (r *resolution) nameOfEndpoint(e *query.Endpoint) string {
	zone := qname.Zone(r.ScopeLabels) + r.zoneForNames()
	if ips := r.ipsOf(e); len(ips) > 0 {
		return zone.IP(ips[0])
	}
	return zone.GUID(e.Port())
}
