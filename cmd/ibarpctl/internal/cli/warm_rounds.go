package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// This file has warm wait for a slow SA. A lookup that runs out of time leaves
// its query open, so a later lookup finds the answer in the server's cache.

const (
	// warmPatience is how long warm goes on while no host becomes warm. It is longer than the server keeps a query open.
	warmPatience = 15 * time.Second
	// slowLookup is a time that a lookup takes only if the server has waited for something.
	slowLookup = time.Second
)

// warmInRounds warms each of count hosts. It then asks again for those that await the SA, for as long as they become fewer.
func warmInRounds(ctx context.Context, limit, count int, warm func(ctx context.Context, host int) warmResult) ([]warmResult, error) {
	results := make([]warmResult, count)
	waiting := make([]int, count)
	for host := range waiting {
		waiting[host] = host
	}
	progressAt := time.Now()
	for {
		err := inParallel(ctx, limit, len(waiting), func(ctx context.Context, i int) error {
			host := waiting[i]
			results[host] = warm(ctx, host)
			return results[host].err
		})
		if err != nil {
			return nil, err
		}

		asked := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(host int) bool { return !results[host].awaitsSA })
		if len(waiting) < asked {
			progressAt = time.Now()
		}
		if len(waiting) == 0 || time.Since(progressAt) >= warmPatience {
			return results, nil
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitsSA reports whether a lookup that took so long would probably get more once the SA has caught up.
func awaitsSA(found answer, err error, took time.Duration) bool {
	if err != nil {
		return errors.Is(err, ask.ErrSASilent)
	}
	if slices.ContainsFunc(found.Paths, func(p api.Path) bool { return p.Stale }) {
		return true
	}
	// If only one rail's SA is slow, the answer leaves out that rail's path. It does the same, but
	// at once, for a rail on which the server cannot ask, and waiting would not help there.
	lacksPath := func(e record.Address) bool {
		return e.Via != "" && !slices.ContainsFunc(found.Paths, func(p api.Path) bool { return p.DGID == e.GID })
	}
	return len(found.Paths) > 0 && took >= slowLookup && slices.ContainsFunc(found.Endpoints, lacksPath)
}
