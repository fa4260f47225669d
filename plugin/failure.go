package plugin

import (
	"errors"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver"
)

// A cause is a kind of trouble on this host.
type cause struct {
	err error
	// label names it in the metrics, and code in an Extended DNS Error (RFC 8914).
	label string
	code  uint16
}

var causes = []cause{
	{resolver.ErrUpstream, "upstream", dns.ExtendedErrorCodeNoReachableAuthority},
	{ibarp.ErrNoInterface, "no_interface", dns.ExtendedErrorCodeNotReady},
	{ibarp.ErrStopped, "stopped", dns.ExtendedErrorCodeNotReady},
	{ibarp.ErrLinkDown, "link_down", dns.ExtendedErrorCodeNetworkError},
	{ibarp.ErrRejoining, "rejoining", dns.ExtendedErrorCodeNetworkError},
	{ibarp.ErrBusy, "busy", dns.ExtendedErrorCodeOther},
	{hw.ErrSASilent, "sa_silent", dns.ExtendedErrorCodeNoReachableAuthority},
	{hw.ErrNoSAAccess, "no_sa_access", dns.ExtendedErrorCodeNotSupported},
}

var otherCause = cause{errors.New("the lookup was cut short"), "other", dns.ExtendedErrorCodeOther}

func causeOf(err error) cause {
	for _, c := range causes {
		if errors.Is(err, c.err) {
			return c
		}
	}
	return otherCause
}

// fail makes m a SERVFAIL that says why, if the request allows for that.
func fail(m, request *dns.Msg, err error) {
	c := causeOf(err)
	failures.WithLabelValues(c.label).Inc()
	log.Debugf("%s: %v", request.Question[0].Name, err)

	m.Rcode, m.Authoritative, m.Answer = dns.RcodeServerFailure, false, nil
	if asked := request.IsEdns0(); asked != nil {
		opt := m.SetEdns0(asked.UDPSize(), asked.Do()).IsEdns0()
		opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: c.code, ExtraText: c.err.Error()})
	}
}
