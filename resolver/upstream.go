package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
)

// An Upstream looks a host name, one label, up in the site's own DNS. A name with
// no address is not an error, and ttl then says for how long that holds. It runs
// on the asker's goroutine, with the values of the asker's context.
type Upstream func(ctx context.Context, name string) (ips []netip.Addr, ttl time.Duration, err error)

// ErrUpstream means that upstream failed, so that it is unknown whose a name is.
var ErrUpstream = errors.New("upstream DNS failed")

const (
	upstreamTimeout = 2 * time.Second
	minTTL, maxTTL  = time.Second, time.Hour
	// While upstream fails, its last answer is used for up to maxStale past its
	// TTL (RFC 8767), and it is asked again every staleRetry.
	maxStale   = time.Hour
	staleRetry = 5 * time.Second
	// maxUpstreamIPs bounds what one answer can make the engine ask for.
	maxUpstreamIPs = 256
)

// An upstreamCache keeps upstream's answers for their TTL, and merges concurrent questions.
type upstreamCache struct {
	ask     Upstream
	flights singleflight.Group
	// Names with no address are kept apart, so that a flood of them evicts no host.
	hosts, others expiring[string, upstreamAnswer]
}

type upstreamAnswer struct {
	ips         []netip.Addr
	err         error
	usableUntil time.Time
}

func (c *upstreamCache) cached(name string) (answer upstreamAnswer, fresh bool) {
	if answer, fresh = c.hosts.get(name); answer.ips != nil {
		return answer, fresh
	}
	return c.others.get(name)
}

// await asks upstream, or waits for whoever is asking. It keeps name.
func (c *upstreamCache) await(ctx context.Context, name string) upstreamAnswer {
	shared, _, _ := c.flights.Do(name, func() (any, error) {
		last, fresh := c.cached(name)
		if fresh { // another flight has just landed
			return last, nil
		}
		return c.refresh(ctx, name, last), nil
	})
	answer, _ := shared.(upstreamAnswer)
	return answer
}

func (c *upstreamCache) refresh(ctx context.Context, name string, last upstreamAnswer) upstreamAnswer {
	// Others wait for this answer too, so it does not end with its first asker.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), upstreamTimeout)
	defer cancel()
	ips, ttl, err := c.ask(ctx, name)

	var answer upstreamAnswer
	switch {
	case err == nil:
		ttl = min(max(ttl, minTTL), maxTTL)
		answer = upstreamAnswer{ips: normalized(ips), usableUntil: time.Now().Add(ttl + maxStale)}
	case time.Now().Before(last.usableUntil):
		answer, ttl = last, staleRetry
	default:
		answer.err, ttl = fmt.Errorf("%w for %s: %v", ErrUpstream, name, err), minTTL //nolint:errorlint // Its cause must not pass for one of ours.
	}
	if answer.ips != nil {
		c.hosts.put(name, answer, ttl)
	} else {
		c.hosts.remove(name)
		c.others.put(name, answer, ttl)
	}
	return answer
}

// normalized returns the addresses that a peer can have, in an order that does
// not follow upstream's rotation, or nil.
func normalized(ips []netip.Addr) []netip.Addr {
	var peers []netip.Addr
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast() {
			peers = append(peers, ip)
		}
	}
	slices.SortFunc(peers, netip.Addr.Compare)
	peers = slices.Compact(peers)
	return peers[:min(len(peers), maxUpstreamIPs)]
}
