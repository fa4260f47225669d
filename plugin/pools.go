package plugin

import (
	"context"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const (
	// maxListLen leaves room for the question and EDNS in DNS's largest message.
	maxListLen = dns.MaxMsgSize - 1024
	// recordOverhead is the most that a message adds to a record's data: a compressed
	// name, the fixed header, and the rest of an SRV record.
	recordOverhead = 2 + 10 + 3
)

// answerPool lists the members, or gives the best one's IP.
func (r *resolution) answerPool(ctx context.Context) error {
	q := r.query()
	switch r.qtype {
	case dns.TypeA, dns.TypeAAAA:
		return r.answerPoolsIP(ctx)
	case dns.TypeTXT:
		q = r.wholeQuery()
		q.Named = true
	case dns.TypeSRV:
		// The plain query will do.
	default:
		return r.checkExists(ctx)
	}
	members, err := r.resolver.Members(ctx, q, r.lease)
	r.listMembers(members)
	return err
}

// answerPoolsIP gives the IP of the best member that has one. It looks beyond the best member only
// for IPv4, because libc asks for AAAA beside each A, which in most pools would check every member in vain.
func (r *resolution) answerPoolsIP(ctx context.Context) error {
	best, err := r.lookup(ctx, r.query())
	if err != nil {
		return err
	}
	r.addIPs(best)
	if len(r.records) > 0 || r.qtype == dns.TypeAAAA {
		return nil
	}
	members, err := r.resolver.Members(ctx, r.query(), r.lease)
	for _, member := range members {
		r.addIPs(member)
		if len(r.records) > 0 {
			break
		}
	}
	return err
}

// listMembers lists every port of every member. If those do not fit a message, it lists only each member's best port.
func (r *resolution) listMembers(members []query.Answer) {
	if allFit := r.addMembers(members); allFit {
		return
	}
	for i := range members {
		members[i].Endpoints = members[i].Endpoints[:1]
	}
	r.records = nil
	r.addMembers(members)
}

// addMembers adds as many of the members' records as fit a message, and reports whether all did.
func (r *resolution) addMembers(members []query.Answer) bool {
	count := 0
	for _, member := range members {
		for i := range member.Endpoints {
			e := &member.Endpoints[i]
			service, _ := e.Service(r.Target.Pool)
			before := len(r.records)
			r.addService(e, service, member.Name, uint16(count))
			count++

			size := len(r.records) + count*(recordOverhead-lengthLen)
			if size > maxListLen {
				r.records = r.records[:before]
				return false
			}
		}
	}
	return true
}
