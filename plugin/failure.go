package plugin

import (
	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// extendedCodes has the Extended DNS Error (RFC 8914) of each kind of trouble. Those that it lacks have the code "other", which is zero.
var extendedCodes = map[*query.Error]uint16{
	query.ErrUpstream:    dns.ExtendedErrorCodeNoReachableAuthority,
	query.ErrNoInterface: dns.ExtendedErrorCodeNotReady,
	query.ErrStopped:     dns.ExtendedErrorCodeNotReady,
	query.ErrLinkDown:    dns.ExtendedErrorCodeNetworkError,
	query.ErrRejoining:   dns.ExtendedErrorCodeNetworkError,
	query.ErrSASilent:    dns.ExtendedErrorCodeNoReachableAuthority,
	query.ErrNoSAAccess:  dns.ExtendedErrorCodeNotSupported,
}

// fail makes a reply a SERVFAIL. The reply says why, if the request has EDNS.
func fail(reply, request *dns.Msg, err error) {
	reason := query.Classify(err)
	failures.WithLabelValues(reason.Label).Inc()
	log.Debugf("%s: %v", request.Question[0].Name, err)

	reply.Rcode = dns.RcodeServerFailure
	reply.Authoritative = false
	reply.Answer = nil
	asked := request.IsEdns0()
	if asked == nil {
		return
	}
	reply.SetEdns0(asked.UDPSize(), asked.Do())
	opt := reply.IsEdns0()
	opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: extendedCodes[reason], ExtraText: reason.Error()})
}
