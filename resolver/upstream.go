package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// An Upstream looks a host name, one label, up in the site's own DNS. A name with
// no address is not an error, and ttl then says for how long that holds. It has
// the values of the asker's context, and may go on after the asker has given up.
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
	maxRemembered  = 65536
)

// An upstreamCache keeps upstream's answers for their TTL, and merges concurrent questions.
type upstreamCache struct {
	ask     Upstream
	flights singleflight.Group
	// Names with no address are kept apart, so that a flood of them evicts no host.
	hosts, others *lru.Cache[string, upstreamAnswer]
}

func newUpstreamCache(ask Upstream) *upstreamCache {
	c := &upstreamCache{ask: ask}
	c.hosts, _ = lru.New[string, upstreamAnswer](maxRemembered) // only a size below one fails
	c.others, _ = lru.New[string, upstreamAnswer](maxRemembered)
	return c
}

type upstreamAnswer struct {
	ips                     []netip.Addr
	err                     error
	freshUntil, usableUntil mono.Time
}

func (a upstreamAnswer) isFresh() bool  { return mono.Now() < a.freshUntil }
func (a upstreamAnswer) isUsable() bool { return mono.Now() < a.usableUntil }

// cached returns the last answer, fresh or not, or else the zero one.
func (c *upstreamCache) cached(name string) upstreamAnswer {
	answer, ok := c.hosts.Get(name)
	if !ok {
		answer, _ = c.others.Get(name)
	}
	return answer
}

// await has upstream asked, unless it is being asked. Others wait for that answer
// too, so the question outlasts an asker who gives up.
func (c *upstreamCache) await(ctx context.Context, name string, patience time.Duration) upstreamAnswer {
	name = strings.Clone(name)
	select {
	case landed := <-c.flights.DoChan(name, func() (any, error) { return c.refresh(view.Detach(ctx), name), nil }):
		answer, _ := landed.Val.(upstreamAnswer)
		return answer
	case <-ctx.Done():
		return upstreamAnswer{err: ctx.Err()}
	case <-time.After(patience):
		return c.fallback(name, context.DeadlineExceeded)
	}
}

func (c *upstreamCache) fallback(name string, cause error) upstreamAnswer {
	if last := c.cached(name); last.isUsable() {
		return last
	}
	return upstreamAnswer{err: fmt.Errorf("%w for %s: %v", ErrUpstream, name, cause)} //nolint:errorlint // Its cause must not pass for one of ours.
}

func (c *upstreamCache) refresh(ctx context.Context, name string) upstreamAnswer {
	answer := c.cached(name)
	if answer.isFresh() { // another flight has just landed
		return answer
	}
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	ips, ttl, err := c.ask(ctx, name)
	if err == nil {
		ttl = min(max(ttl, minTTL), maxTTL)
		answer = upstreamAnswer{ips: normalized(ips), usableUntil: mono.Now().Add(ttl + maxStale)}
	} else if answer, ttl = c.fallback(name, err), staleRetry; answer.err != nil {
		ttl = minTTL
	}
	answer.freshUntil = mono.Now().Add(ttl)
	if answer.ips != nil {
		c.hosts.Add(name, answer)
	} else {
		c.others.Add(name, answer)
		c.hosts.Remove(name)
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
