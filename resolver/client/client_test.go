package client_test

import (
	"context"
	"errors"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/resolver/client"
	"github.com/ibarp/coredns-ibarp/resolver/record"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

func start(t *testing.T, options ...string) *client.Client {
	server := plugintest.Start(t, "rail.test", options...)
	return &client.Client{Resolver: client.ResolverAt(server.DNS), Zone: "rail.test", Socket: server.Socket}
}

func TestLookups(t *testing.T) {
	c := start(t, "simulate 4")
	endpoints, err := c.Endpoints(t.Context(), "node02")
	if err != nil || len(endpoints) != 2 {
		t.Fatalf("got %v, %v; want two endpoints", endpoints, err)
	}
	if endpoints[0].Kind != record.Aware || endpoints[1].Pref != 1 {
		t.Errorf("got %v; want aware endpoints, best first", endpoints)
	}
	second := endpoints[1]
	for _, target := range []string{second.IPs[0].String(), second.GID.String()} {
		if got, err := c.Endpoints(t.Context(), target); err != nil || got[0].GID != second.GID {
			t.Errorf("%s: got %v, %v", target, got, err)
		}
	}
	paths, err := c.Paths(t.Context(), "NODE02.rail.test")
	if err != nil || len(paths) != 2 {
		t.Fatalf("got %v, %v; want two paths", paths, err)
	}
	if paths[1].DGID != second.GID || paths[1].DLID != second.LID {
		t.Errorf("the second path is %v; want one to %v", paths[1], second)
	}
	if _, err := c.Endpoints(t.Context(), "192.0.2.1"); !errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrTryAgain) {
		t.Errorf("an IP that is off the link: %v", err)
	}
}

func TestServerTroubleIsTryAgain(t *testing.T) {
	c := start(t, "interfaces absent0")
	if _, err := c.Endpoints(t.Context(), "node02"); !errors.Is(err, client.ErrTryAgain) || errors.Is(err, client.ErrNotFound) {
		t.Errorf("with no interface: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Endpoints(ended, "node02"); !errors.Is(err, context.Canceled) || errors.Is(err, client.ErrTryAgain) {
		t.Errorf("with a context that has ended: %v", err)
	}
}

func TestOddInput(t *testing.T) {
	c := client.Client{Resolver: zone{
		"mixed.ib.internal.":   {"v=spf1 -all", "v=ib2 gid=?", "v=ib1 gid=fe80::1 pref=0"},
		"foreign.ib.internal.": {"v=spf1 -all"},
		"broken.ib.internal.":  {"v=ib1 gid=fe80::1 lid=many"},
	}}
	if got, err := c.Endpoints(t.Context(), "mixed"); err != nil || len(got) != 1 {
		t.Errorf("among other formats: %v, %v", got, err)
	}
	if _, err := c.Endpoints(t.Context(), "foreign"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("only other formats: %v", err)
	}
	for _, target := range []string{"broken", "no name"} {
		_, err := c.Endpoints(t.Context(), target)
		if err == nil || errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrTryAgain) {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestPublish(t *testing.T) {
	c := start(t, "simulate 4")
	offer := client.Offer{Name: "beacon", Interface: "ib1", QPN: 0x123, QKey: 0x11}
	// Each round publishes the same name, so Close must have freed it when it returns.
	for range 20 {
		during, cancel := context.WithCancel(t.Context())
		publication, err := c.Publish(during, offer)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		got, err := c.Services(t.Context(), "beacon", "node01")
		if err != nil || len(got) != 1 {
			t.Fatalf("got %v, %v; want one service", got, err)
		}
		if got[0].QPN != offer.QPN || got[0].QKey != offer.QKey || got[0].IPs[0] != netip.MustParseAddr("10.0.1.1") {
			t.Fatalf("got %v; want the offer's queue pair on ib1", got)
		}
		if _, err := c.Publish(t.Context(), offer); err == nil || errors.Is(err, client.ErrTryAgain) {
			t.Errorf("publishing twice: %v", err)
		}
		if err := publication.Close(); err != nil {
			t.Error(err)
		}
	}
	if _, err := c.Services(t.Context(), "beacon", "node01"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("after Close: %v", err)
	}
}

func TestImportsNoServerCode(t *testing.T) {
	const module = "github.com/ibarp/coredns-ibarp/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil {
		t.Skip("cannot run go list:", err)
	}
	for dependency := range strings.FieldsSeq(string(out)) {
		isEngine := strings.HasPrefix(dependency, module+"ibarp") && dependency != module+"ibarp/query"
		isForeign := !strings.HasPrefix(dependency, module) && dependency != "golang.org/x/net/dns/dnsmessage"
		if isEngine || isForeign {
			t.Error("imports", dependency)
		}
	}
}
