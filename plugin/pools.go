package plugin

import (
	"context"
	"slices"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver"
)

const (
	// maxListLen leaves room for the question and EDNS in DNS's largest message.
	maxListLen = dns.MaxMsgSize - 1024
	// recordOverhead is what a message adds to a record's data, less the two bytes that records does.
	recordOverhead = 2 + 10 + 3 - 2
)

// answerPool lists the members, or gives the best one's IP.
func (h *handler) answerPool(ctx context.Context, q *answering) error {
	if q.qtype == dns.TypeA || q.qtype == dns.TypeAAAA {
		return h.answerPoolsIP(ctx, q)
	}
	if q.qtype != dns.TypeTXT && q.qtype != dns.TypeSRV {
		return h.lookup(ctx, q, resolver.Options{})
	}
	members, err := h.resolver.Members(ctx, h.options(q, resolver.Options{Full: q.qtype == dns.TypeTXT, Name: q.qtype == dns.TypeTXT}))
	q.listMembers(members, h.zoneForNames(q))
	return err
}

// answerPoolsIP turns to the other members only for an IPv4 address. libc asks for AAAA
// beside each A, and in most pools that would have every member checked in vain.
func (h *handler) answerPoolsIP(ctx context.Context, q *answering) error {
	if err := h.lookup(ctx, q, resolver.Options{}); err != nil {
		return err
	}
	if q.addIPs(h.answerAll); len(q.records) > 0 || q.qtype == dns.TypeAAAA {
		return nil
	}
	members, err := h.resolver.Members(ctx, h.options(q, resolver.Options{}))
	for i := 0; i < len(members) && len(q.records) == 0; i++ {
		q.node = members[i]
		q.addIPs(h.answerAll)
	}
	return err
}

// listMembers would rather have every member than every port of some.
func (q *answering) listMembers(members []ibarp.Node, zone qname.Zone) {
	if q.addMembers(members, zone) {
		return
	}
	for i := range members {
		members[i].Endpoints = members[i].Endpoints[:1]
	}
	q.records = nil
	q.addMembers(members, zone)
}

// addMembers reports whether all their records fit a message.
func (q *answering) addMembers(members []ibarp.Node, zone qname.Zone) bool {
	var pref uint16
	for _, member := range members {
		for i := range member.Endpoints {
			e, before := &member.Endpoints[i], len(q.records)
			s := e.Services[slices.IndexFunc(e.Services, func(s ibarp.Service) bool { return s.Name == q.Pool })]
			q.addService(e, s, member.Name, pref, zone)
			if pref++; len(q.records)+int(pref)*recordOverhead > maxListLen {
				q.records = q.records[:before]
				return false
			}
		}
	}
	return true
}
