package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// An Upstream is the site's own DNS. The zero Upstream is none.
type Upstream struct {
	// Suffix is the domain under which it has the hosts' names.
	Suffix string
	// Ask looks up a host name, which is one label. A name with no address is not an error, and ttl then says
	// for how long that holds. The context has the values of the asker's, but may go on after the asker has given up.
	Ask func(ctx context.Context, name string) (ips []netip.Addr, ttl time.Duration, err error)
}

const (
	upstreamTimeout = 2 * time.Second
	minTTL          = time.Second
	maxTTL          = time.Hour
	// While upstream fails, its last answer is used for up to maxStale past its
	// TTL (RFC 8767), and upstream is asked again every staleRetry.
	maxStale   = time.Hour
	staleRetry = 5 * time.Second
	// maxUpstreamIPs bounds what one answer can make the engine ask for.
	maxUpstreamIPs = 256
)

// An upstreamCache uses upstream's answers for their TTL, and merges concurrent questions.
type upstreamCache struct {
	Upstream
	memory  *Memory
	flights singleflight.Group
	// since is when the cache was made. A reload may have changed what upstream says,
	// so an older answer is used only if upstream fails.
	since mono.Time
}

func newUpstreamCache(upstream Upstream, memory *Memory) *upstreamCache {
	return &upstreamCache{Upstream: upstream, memory: memory, since: mono.Now()}
}

type upstreamName struct{ host, suffix string }

type upstreamAnswer struct {
	ips     []netip.Addr
	err     error
	askedAt mono.Time
	// Upstream is not asked again until freshUntil. If it fails, the answer is used until usableUntil.
	freshUntil, usableUntil mono.Time
}

func (a upstreamAnswer) isFresh() bool  { return mono.Now() < a.freshUntil }
func (a upstreamAnswer) isUsable() bool { return mono.Now() < a.usableUntil }

// cached returns the last answer, fresh or not, or else the zero answer.
func (c *upstreamCache) cached(host string) upstreamAnswer {
	name := upstreamName{host, c.Suffix}
	answer, ok := c.memory.upstreamHosts.Get(name)
	if !ok {
		answer, _ = c.memory.upstreamOthers.Get(name)
	}
	if answer.askedAt < c.since {
		answer.freshUntil = 0
	}
	return answer
}

func (c *upstreamCache) store(host string, answer upstreamAnswer) {
	name := upstreamName{host, c.Suffix}
	if answer.ips != nil {
		c.memory.upstreamHosts.Add(name, answer)
		return
	}
	c.memory.upstreamOthers.Add(name, answer)
	c.memory.upstreamHosts.Remove(name)
}

// await has upstream asked, unless it is being asked already. Other lookups may wait
// for the same answer, so the question goes on after this one has given up.
func (c *upstreamCache) await(ctx context.Context, host string, patience time.Duration) upstreamAnswer {
	host = strings.Clone(host) // The cache must not keep the whole DNS name alive.
	result := c.flights.DoChan(host, func() (any, error) {
		return c.refresh(context.WithoutCancel(ctx), host), nil
	})
	select {
	case got := <-result:
		answer, _ := got.Val.(upstreamAnswer)
		return answer
	case <-ctx.Done():
		return upstreamAnswer{err: ctx.Err()}
	case <-time.After(patience):
		return c.fallback(host, context.DeadlineExceeded)
	}
}

// fallback returns the last answer if it may still be used, and otherwise an error.
func (c *upstreamCache) fallback(host string, cause error) upstreamAnswer {
	if last := c.cached(host); last.isUsable() {
		return last
	}
	// The cause is not wrapped, or its deadline could pass for the asker's own.
	return upstreamAnswer{err: fmt.Errorf("%w for %s: %s", query.ErrUpstream, host, cause.Error())}
}

func (c *upstreamCache) refresh(ctx context.Context, host string) upstreamAnswer {
	if last := c.cached(host); last.isFresh() {
		return last // Another lookup's question has just been answered.
	}
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	ips, ttl, err := c.Ask(ctx, host)

	now := mono.Now()
	var answer upstreamAnswer
	if err == nil {
		ttl = min(max(ttl, minTTL), maxTTL)
		answer = upstreamAnswer{ips: normalized(ips), usableUntil: now.Add(ttl + maxStale)}
	} else {
		answer = c.fallback(host, err)
		ttl = staleRetry
	}
	if answer.err != nil {
		ttl = minTTL
	}
	answer.askedAt = now
	answer.freshUntil = now.Add(ttl)
	c.store(host, answer)
	return answer
}

// normalized returns the addresses that a peer can have, or nil. It sorts them, because upstream may rotate them.
func normalized(ips []netip.Addr) []netip.Addr {
	var usable []netip.Addr
	for _, ip := range ips {
		ip = ip.Unmap()
		if ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast() {
			usable = append(usable, ip)
		}
	}
	slices.SortFunc(usable, netip.Addr.Compare)
	usable = slices.Compact(usable)
	return usable[:min(len(usable), maxUpstreamIPs)]
}
