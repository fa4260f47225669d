package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const surveysInFlight = 64

var errNotLive = api.Errorf(api.NotFound, "the host has no live port that this one reaches")

// A survey has the ports of this host and of a job's hosts. The commands rails and env work from it.
type survey struct {
	ours  rails.Ports
	hosts []surveyed
}

// A surveyed host has either its ports, or the error that asking for them gave.
type surveyed struct {
	host
	ports rails.Ports
	err   error
}

func takeSurvey(ctx context.Context, a *app, file string, lists []string) (*survey, error) {
	dns, hosts, err := jobHosts(ctx, a, file, lists, readingsInFlight)
	if err != nil {
		return nil, err
	}
	for _, h := range hosts {
		if !h.isWholeHost() {
			return nil, fmt.Errorf("%s is not a whole host: give names, IPs or GUIDs", h.text)
		}
	}
	ours, err := surveyThisHost(ctx, dns)
	if err != nil {
		return nil, fmt.Errorf("this host's ports: %w", err)
	}

	s := &survey{ours: ours, hosts: make([]surveyed, len(hosts))}
	err = inParallel(ctx, surveysInFlight, len(hosts), func(ctx context.Context, i int) error {
		s.hosts[i] = surveyHost(ctx, dns, ours, hosts[i])
		return s.hosts[i].err
	})
	return s, err
}

func surveyHost(ctx context.Context, dns dnsClient, ours rails.Ports, h host) surveyed {
	records, err := dns.ports(ctx, h.DNSName(dns.zone))
	if err != nil {
		return surveyed{host: h, err: err}
	}
	if len(records) > 0 && records[0].Type != "" {
		node := record.Port{Type: records[0].Type, Node: records[0].Node, GID: records[0].GID}
		return surveyed{host: h, err: api.Errorf(api.NotFound, "it is %s, and not a host", portName(node))}
	}
	ports := rails.Theirs(ours, records)
	if !ports.AnyLive() {
		return surveyed{host: h, err: errNotLive}
	}
	return surveyed{host: h, ports: ports}
}

func surveyThisHost(ctx context.Context, dns dnsClient) (rails.Ports, error) {
	records, err := dns.ports(ctx, dns.zone+".")
	if err != nil && api.CodeOf(err) != api.NotFound {
		return nil, err
	}
	if len(records) == 0 {
		return nil, api.Errorf(api.BadRequest, "the server at %s has no interface", dns.server)
	}
	return rails.Ours(records, func(from *rails.Port) ([]record.Port, error) {
		return ownPortsReached(ctx, dns, from)
	})
}

// ownPortsReached returns the ports of this host that one of its own ports reaches.
func ownPortsReached(ctx context.Context, dns dnsClient, from *rails.Port) ([]record.Port, error) {
	via := strings.ToLower(strings.ReplaceAll(from.Interface(), ".", "-"))
	self := query.Reference{Target: query.Target{GUID: from.GID.GUID()}, Scope: query.Scope{Via: via}}
	reached, err := dns.ports(ctx, self.DNSName(dns.zone))
	if api.CodeOf(err) == api.NotFound {
		// The interface's name cannot be written in a scope. Its port then counts as alone in its subnet.
		return nil, nil
	}
	return reached, err
}
