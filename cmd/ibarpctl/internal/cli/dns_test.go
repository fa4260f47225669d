package cli

import (
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/resolver/record"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

func TestLookup(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "rail.test", "simulate 4").Socket)
	c.expect("lookup 10.0.1.4", exitOK, `^node04 GUID \w{16}$`,
		`^0 fe80:\S+ \d+ 0x000048 0xffff 10\.0\.1\.4 ib1 legacy$`,
		`^0 fe80:\S+ \d+ mlx5_1/1 .* 4096 100 18 fresh$`)
	c.expect("lookup node02 192.0.2.1", exitFinding, "^node02 GUID", `192-0-2-1\.ip\.rail\.test: no such host`)
	c.expect("lookup node02.other.test", exitUsage, "REFUSED")

	second := decode[lookupReport](c, "lookup node[02-03]", exitOK).Answers[1]
	if second.DNSName != "node03.rail.test" || len(second.Endpoints) != 2 {
		t.Fatalf("got %+v; want node03 with two endpoints", second)
	}
	if second.Endpoints[0].Kind != record.Aware || second.Paths[0].DLID != second.Endpoints[0].LID {
		t.Errorf("got %+v; want an aware endpoint, and the path to it first", second)
	}
	if a := decode[lookupReport](c, "lookup --no-paths node02", exitOK).Answers[0]; a.Paths != nil {
		t.Errorf("got %+v", a)
	}

	c.expect("lookup --service kv node01", exitFinding, "no such service")
	c.start("publish kv --port 7471").await("published")
	c.expect("lookup --service kv node01", exitOK, `^1 fe80:\S+ \d+ 0xffff 7471 - - 10\.0\.`)
}

func TestLookupPassesOnTheServersReason(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "interfaces absent0").Socket)
	c.expect("lookup node02", exitTryAgain, "try again: no IPoIB interface")
	c.expect("warm node[1-3]", exitTryAgain, `^node\[1-3\]: try again: no IPoIB interface`)
}

func TestLookupWithoutTheSocket(t *testing.T) {
	server := plugintest.Start(t, "ib.internal", "simulate 4", "paths off")
	absent := controltest.SocketPath(t)
	c := newTool(t, absent)
	c.expect("lookup node02 --server "+server.DNS, exitOK, "^node02 GUID")

	c.HostResolver = func() (ask.Server, error) { return ask.At(server.DNS), nil }
	c.expect("lookup node02", exitOK, "^node02 GUID")
	c.expect("lookup node02 --zone other.test", exitNoServer, "no such socket", "does not serve other.test")
	c.expect("lookup node02 --socket "+absent, exitNoServer, "no such socket")

	c.UsualSockets = []string{absent, server.Socket}
	c.expect("status", exitOK, "paths off")
}

func TestWarm(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 8").Socket)
	c.expect("warm node[02-08] 192.0.2.[1-3]", exitFinding, "^warmed 7 of 10 hosts in ", `^192\.0\.2\.\[1-3\]: no such host$`)
	c.expect("cache", exitOK, "^Paths: 14$")

	c.Stdin = strings.NewReader("\ufeff# a job\r\nnode02 slots=4\r\n\r\nNODE03:2\tnode[04-05] # four\nnode02")
	if got := decode[warmReport](c, "warm -f -", exitOK); got.Hosts != 4 || got.Warm != 4 {
		t.Errorf("got %+v", got)
	}
	c.Stdin = strings.NewReader("node02\n<html>\n")
	c.expect("warm -f -", exitUsage, "standard input, line 2: ")
}
