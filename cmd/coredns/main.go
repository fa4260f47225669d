// Coredns is CoreDNS with the ibarp plugin, and those stock plugins that are useful beside it.
package main

import (
	"flag"
	"os"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"
)

// version is ibarp's version, set with -ldflags "-X main.version=...".
var version = "dev"

func main() {
	// ibarp runs ahead of hosts, file and forward, so that it can fall through to them.
	hosts := slices.Index(dnsserver.Directives, "hosts")
	dnsserver.Directives = slices.Insert(dnsserver.Directives, hosts, "ibarp")
	caddy.AppVersion += " ibarp-" + version
	flag.Parse()
	if *checkOnly {
		os.Exit(runCheck())
	}
	coremain.Run()
}
