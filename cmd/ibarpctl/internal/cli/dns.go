package cli

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A question that fails with "try again" is asked this many times, with this pause between.
const (
	maxAttempts = 3
	retryPause  = 200 * time.Millisecond
)

// A dnsClient asks one server about the hosts of one zone.
type dnsClient struct {
	server ask.Server
	// zone is in lower case, and has no dot at either end.
	zone string
}

// newDNSClient finds the server and the zone. If nothing else leads to a server,
// the zone in the first host's name may.
func newDNSClient(ctx context.Context, a *app, first host) (dnsClient, error) {
	server, zone, err := a.findDNS(ctx, first)
	if err != nil {
		return dnsClient{}, err
	}
	return dnsClient{server: server, zone: strings.ToLower(strings.Trim(zone, "."))}, nil
}

// ports returns the port records at a DNS name. It repeats a question that fails with "try again".
func (c dnsClient) ports(ctx context.Context, name string) ([]record.Port, error) {
	return retry(ctx, func() ([]record.Port, error) { return c.server.Ports(ctx, name) })
}

// retry repeats a question while the server says to try again, up to maxAttempts times in all.
func retry[T any](ctx context.Context, question func() (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		result, err := question()
		if api.CodeOf(err) != api.TryAgain || attempt == maxAttempts {
			return result, err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
}

// inParallel calls do for each index below count, with up to limit calls at once. If a call
// finds no server, inParallel stops and returns that error. Other errors are left to do.
func inParallel(ctx context.Context, limit, count int, do func(context.Context, int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := range count {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			err := do(groupCtx, i)
			if api.CodeOf(err) == api.NoServer {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
