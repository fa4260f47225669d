package plugin

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A query is a question about one of our zones, with room to work it out.
type answering struct {
	qname.Name
	zone    qname.Zone
	qtype   uint16
	node    ibarp.Node
	records []byte
}

func (q *answering) add(data []byte) { q.records = appendRecord(q.records, data) }

// ipsOf returns an endpoint's IPs, the one that was asked for first.
func (q *answering) ipsOf(e *ibarp.Endpoint) []netip.Addr {
	i := slices.Index(e.IPs, q.Target.IP)
	if i <= 0 {
		return e.IPs
	}
	return slices.Concat(e.IPs[i:i+1], e.IPs[:i], e.IPs[i+1:])
}

// addIPs adds the A or AAAA record of the best endpoint that has one, or of each.
func (q *answering) addIPs(each bool) {
	var added []netip.Addr // endpoints in different partitions can hold the same
	for i := range q.node.Endpoints {
		ip, ok := firstUsable(q.ipsOf(&q.node.Endpoints[i]), q.qtype)
		if ok && !slices.Contains(added, ip) && (each || added == nil) {
			q.add(ip.AsSlice())
			added = append(added, ip)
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

var recordKinds = [...]record.Kind{
	ibarp.Legacy:       record.Legacy,
	ibarp.Aware:        record.Aware,
	ibarp.Unidentified: record.Unidentified,
	ibarp.Static:       record.Static,
}

// addAddresses adds each endpoint's address record, as text or in binary.
func (q *answering) addAddresses() {
	for i := range q.node.Endpoints {
		e := &q.node.Endpoints[i]
		address := record.Address{
			GUID: q.node.GUID, GID: e.GID, LID: e.LID, QPN: e.QPN, PKey: e.PKey,
			IPs: q.ipsOf(e), Via: e.Via, Pref: uint16(i), Kind: recordKinds[e.Kind],
			Device: e.Device.Device, Port: e.Device.Number, Source: e.Source,
		}
		if e.Kind == ibarp.Aware { // a file's may be long out of date
			address.Rate = e.Rate
		}
		if q.qtype == dns.TypeTXT {
			q.add(address.AppendTXT(nil))
		} else {
			q.add(hex.AppendEncode(nil, address.AppendRData(nil)))
		}
	}
}

func (q *answering) addService(e *ibarp.Endpoint, s ibarp.Service, node string, pref uint16, zone qname.Zone) {
	ips := q.ipsOf(e)
	switch q.qtype {
	case dns.TypeTXT:
		service := record.Service{
			GID: e.GID, LID: e.LID, PKey: e.PKey, Port: s.Port, QPN: s.QPN, QKey: s.QKey,
			IPs: ips, Via: e.Via, Pref: pref, Node: node, Source: e.Source,
		}
		q.add(service.AppendTXT(nil))
	case dns.TypeSRV:
		// The host's name could lead to an endpoint that lacks the service.
		zone = qname.Zone(q.ScopeLabels) + zone
		target := zone.GUID(e.GID.GUID())
		if len(ips) > 0 {
			target = zone.IP(ips[0])
		}
		q.add(append(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, pref), s.Port), target...))
	}
}
