package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/coredns/caddy"
)

// A Corefile that names a plugin which is not built in does not load.
func TestPluginsThatCorefilesMayUseAreBuiltIn(t *testing.T) {
	const promised = `acl any auto bind bufsize cache cancel chaos debug dnssec errors file forward header health
		hosts ibarp loadbalance local log loop metadata minimal multisocket nsid pprof prometheus ready reload rewrite
		root secondary shed timeouts tls transfer tsig whoami`
	builtIn := caddy.ListPlugins()["others"]
	for name := range strings.FieldsSeq(promised) {
		if !slices.Contains(builtIn, "dns."+name) {
			t.Errorf("the plugin %s is not built in", name)
		}
	}
}
