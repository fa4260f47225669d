package client

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// watchPeriod is the time between the lookups of a watch. They also keep the
// target in use, which is what makes the server check that it is alive.
const watchPeriod = 50 * time.Millisecond

// An Answer is what a target is at one moment: the Endpoints of a host, or the Members of a pool. Each is best first.
type Answer struct {
	Endpoints []record.Address
	Members   []record.Service
}

// Watch yields a target's answer now, and again after each change, until ctx ends or the caller stops.
//
// An error is an answer too. The watch goes on after one that wraps ErrNotFound or ErrTryAgain, so it
// outlasts a dead host and a restart of the server. After any other error it ends.
//
// A watch is a lookup every 50 ms, so it needs no more privilege than a lookup.
func (c *Client) Watch(ctx context.Context, target string) iter.Seq2[Answer, error] {
	return func(yield func(Answer, error) bool) {
		reference, err := query.Parse(target)
		if err != nil {
			yield(Answer{}, err)
			return
		}
		ticker := time.NewTicker(watchPeriod)
		defer ticker.Stop()
		last := ""
		for {
			texts, err := c.lookupTXT(ctx, reference.DNSName(c.zone()))
			if ctx.Err() != nil {
				return
			}
			state := stateOf(texts, err)
			if state != last {
				last = state
				answer, err := c.answerOf(ctx, reference, texts, err)
				wantsMore := yield(answer, err)
				if !wantsMore || isPermanent(err) {
					return
				}
			}
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
	}
}

// stateOf returns a text that changes when the result of a lookup does. It is never empty.
func stateOf(texts []string, err error) string {
	switch {
	case isNotFound(err):
		return "not found"
	case err != nil:
		return "failed"
	}
	// A DNS cache can shuffle the records.
	return "found " + strings.Join(slices.Sorted(slices.Values(texts)), "\n")
}

func (c *Client) answerOf(ctx context.Context, target query.Reference, texts []string, err error) (Answer, error) {
	var answer Answer
	switch {
	case err != nil:
		err = c.classify(ctx, target, err)
	case target.Pool != "":
		answer.Members, err = services.read(texts)
	default:
		answer.Endpoints, err = addresses.read(texts)
	}
	return answer, err
}

func isPermanent(err error) bool {
	return err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrTryAgain)
}
