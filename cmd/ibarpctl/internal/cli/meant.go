package cli

import (
	"context"
	"fmt"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// Launchers name hosts in ways that are not names in ibarp's zone. This file finds the hosts
// that are meant. Except for localhost, a target that the server knows as it is written
// always stands for itself.

// readingsInFlight is high, because the server finds that a name is absent only after nearly
// a second. It asks the fabric for many names in one packet.
const readingsInFlight = 256

// A reading returns the host that a target stands for. That is the target itself if the reading
// does not apply, and also with an error.
type reading func(context.Context, dnsClient, host) (host, error)

// reread replaces each target by what a reading makes of it. A target stays as it is if the server
// cannot answer for it, so that the command reports that failure in its usual way.
func reread(ctx context.Context, dns dnsClient, hosts []host, limit int, read reading) error {
	return inParallel(ctx, limit, len(hosts), func(ctx context.Context, i int) error {
		var err error
		hosts[i], err = read(ctx, dns, hosts[i])
		return err
	})
}

// readListForms handles the forms that every list may have: localhost, and xCAT's ranges.
// It also parses full DNS names again, now that the zone is known.
func readListForms(ctx context.Context, dns dnsClient, hosts []host, limit int) ([]host, error) {
	for i, h := range hosts {
		hosts[i] = h.inZone(dns.zone)
	}
	if err := reread(ctx, dns, hosts, limit, readLocalhost); err != nil {
		return nil, err
	}
	return expandRanges(ctx, dns, hosts, limit)
}

// expandRanges replaces each of xCAT's ranges, such as node05-node07, by its hosts.
func expandRanges(ctx context.Context, dns dnsClient, hosts []host, limit int) ([]host, error) {
	patterns := make([]string, len(hosts))
	err := inParallel(ctx, limit, len(hosts), func(ctx context.Context, i int) error {
		pattern, isRange := hostlist.RangeAsPattern(hosts[i].text)
		if !isRange {
			return nil
		}
		absent, err := dns.isAbsent(ctx, hosts[i])
		if absent {
			patterns[i] = pattern
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	var all []host
	for i, h := range hosts {
		if patterns[i] == "" {
			all = append(all, h)
			continue
		}
		inRange, err := parseLists([]string{patterns[i]})
		if err != nil {
			return nil, err
		}
		all = append(all, inRange...)
		if len(all) > hostlist.MaxHosts {
			return nil, fmt.Errorf("the list with %s: %w", h.text, hostlist.ErrTooMany)
		}
	}
	return all, nil
}

func (c dnsClient) isAbsent(ctx context.Context, h host) (bool, error) {
	exists, err := retry(ctx, func() (bool, error) { return c.server.Exists(ctx, h.DNSName(c.zone)) })
	return err == nil && !exists, err
}

// withTarget returns a host that is asked for in another way, and still shown as the user wrote it.
func (h host) withTarget(t query.Target) host {
	h.Target = t
	return h
}

func (h host) isLocalhost() bool { return h.Name == "localhost" || h.IP.IsLoopback() }

// readLocalhost takes localhost and 127.0.0.1 for this host, as Open MPI does.
func readLocalhost(ctx context.Context, dns dnsClient, h host) (host, error) {
	if !h.isLocalhost() {
		return h, nil
	}
	h.Zone = ""
	ports, err := dns.ports(ctx, dns.zone+".")
	if err != nil || len(ports) == 0 {
		return h, err
	}
	self := query.Target{Name: ports[0].Node}
	if self.Name == "" {
		self.GUID = ports[0].GID.GUID()
	}
	return h.withTarget(self), nil
}

// readOtherAddress finds the host of an address that is not itself on the fabric. That is a name
// such as node02-ib0 which no file has, or an IP that the files give to a host's Ethernet interface.
func readOtherAddress(ctx context.Context, dns dnsClient, h host) (host, error) {
	hostName, isInterfaceName := inventory.HostOfInterfaceName(h.Name)
	if !isInterfaceName && !h.IP.IsValid() {
		return h, nil
	}
	absent, err := dns.isAbsent(ctx, h)
	if !absent {
		return h, err
	}
	if h.IP.IsValid() {
		ports, err := dns.ports(ctx, h.DNSName(dns.zone))
		if err != nil || len(ports) == 0 || ports[0].Node == "" {
			return h, err
		}
		hostName = ports[0].Node
	}
	return h.withTarget(query.Target{Name: hostName}), nil
}
