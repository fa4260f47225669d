package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/resolver/client"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

func makeFault(t *testing.T, fault string) {
	t.Helper()
	if err := daemon.Current().Cluster().MakeFault(strings.Fields(fault)); err != nil {
		t.Fatal(err)
	}
}

func TestADeadHostIsNotAnUnknownName(t *testing.T) {
	c := start(t, "simulate 4")
	makeFault(t, "poweroff node02")
	makeFault(t, "poweroff node04")
	for _, host := range []string{"node02", "node04"} {
		controltest.Eventually(t, host+" is dead", func() bool {
			_, err := c.Paths(t.Context(), host)
			return errors.Is(err, client.ErrDead) && errors.Is(err, client.ErrNotFound) && !errors.Is(err, client.ErrUnknown)
		})
	}
	_, err := c.Endpoints(t.Context(), "node99")
	if !errors.Is(err, client.ErrUnknown) || !errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrDead) {
		t.Errorf("an unknown name: %v", err)
	}
	_, err = c.Services(t.Context(), "absent", "node03")
	if !errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrUnknown) || errors.Is(err, client.ErrDead) {
		t.Errorf("a live host without the service: %v", err)
	}
}

func TestAnErrorNamesTheServerThatWasAsked(t *testing.T) {
	address := "127.0.0.1:" + loopback.Port(t)
	socket := controltest.SocketPath(t)
	for server, c := range map[string]client.Client{address: {Resolver: client.ResolverAt(address)}, socket: {DNSSocket: socket}} {
		_, err := c.Endpoints(t.Context(), "node02")
		if !errors.Is(err, client.ErrTryAgain) || !strings.Contains(err.Error(), " on "+server+": ") {
			t.Errorf("%s: %v", server, err)
		}
	}
}

func TestAPoolNeedsNoSuffix(t *testing.T) {
	c := start(t, "simulate 8")
	for _, pool := range []string{"demo", "demo.svc", "demo.svc.rail.test", "demo.svc.ib1.via"} {
		if members, err := c.Members(t.Context(), pool); err != nil || members[0].Port != 7471 {
			t.Errorf("%s: %v, %v", pool, members, err)
		}
	}
	if _, err := c.Members(t.Context(), "demo.rail.test"); err == nil || !strings.Contains(err.Error(), "kv.svc") {
		t.Errorf("a host's name: %v", err)
	}
}

func TestWatchFollowsAHost(t *testing.T) {
	c := start(t, "simulate 4")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// Each step waits for a number of endpoints, and then makes a fault.
	type step struct {
		endpoints int
		fault     string
	}
	steps := []step{{2, "pull node02 mlx5_0"}, {1, "poweroff node02"}, {0, "poweron node02"}, {2, ""}}
	for answer, err := range c.Watch(ctx, "node02") {
		if err != nil && !errors.Is(err, client.ErrDead) {
			t.Fatal(err)
		}
		if len(answer.Endpoints) != steps[0].endpoints {
			continue
		}
		if len(steps) == 1 {
			return
		}
		makeFault(t, steps[0].fault)
		steps = steps[1:]
	}
	t.Errorf("the watch never gave %d endpoints", steps[0].endpoints)
}

// A script is a server whose answer depends on the time since its start.
type script func(time.Duration) ([]string, error)

type scriptedServer struct {
	start time.Time
	script
}

func (s scriptedServer) LookupTXT(context.Context, string) ([]string, error) {
	return s.script(time.Since(s.start))
}

func TestWatchYieldsEachChangeOnceAndSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stops, returns = 1010 * time.Millisecond, 3020 * time.Millisecond
		server := scriptedServer{time.Now(), func(elapsed time.Duration) ([]string, error) {
			if elapsed >= stops && elapsed < returns {
				return nil, syscall.ECONNREFUSED
			}
			return []string{"v=ibsvc1 gid=fe80::1 port=7471 pref=0"}, nil
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		c := client.Client{Resolver: server}
		var got []string
		for answer, err := range c.Watch(ctx, "kv.svc") {
			got = append(got, fmt.Sprint(time.Since(server.start), len(answer.Members), errors.Is(err, client.ErrTryAgain)))
		}
		if want := []string{"0s 1 false", "1.05s 0 true", "3.05s 1 false"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
