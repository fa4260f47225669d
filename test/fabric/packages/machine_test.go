//go:build fabric

package packages

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	peerName              = "node02.ib.internal"
	siteName, siteAddress = "www.site.example", "192.0.2.80"
)

// A machine has the site's DNS in its resolv.conf, and a peer, node02, that runs ibarp.
type machine struct {
	*rig.Host
	t    *testing.T
	peer *rig.Host
}

func boot(t *testing.T) machine {
	t.Helper()
	f, _ := rig.Start(t)
	a, peer := f.RootHost(), f.Host("b").Twin("node02")
	peer.Launch()
	zone := f.File("site.zone", ". 5 SOA localhost. root.localhost. 1 1 1 1 1\n"+siteName+". 5 A "+siteAddress+"\n")
	a.Start("coredns", "-conf", f.File("Corefile.site", ". {\nbind 127.0.0.1\nfile "+zone+"\n}\n"))
	a.DNS = "127.0.0.1:1053"
	m := machine{a.Boot(), t, peer}
	peer.AwaitServing()
	m.await("ipv4", siteName, siteAddress)
	return m
}

func (m machine) sh(script string) string {
	m.t.Helper()
	return strings.TrimSpace(m.Run("sh", "-ec", script))
}

// gives makes a call of nss/test/tools/lookup.c.
func (m machine) gives(call, argument, want string) error {
	m.t.Helper()
	if got := strings.TrimSpace(m.Run("lookup", call, argument)); got != want {
		return fmt.Errorf("%s %s: got %q, want %q", call, argument, got, want)
	}
	return nil
}

func (m machine) await(call, argument, want string) {
	m.t.Helper()
	rig.Eventually(m.t, func() error { return m.gives(call, argument, want) })
}

func (m machine) requireOnlyTheSitesNames() {
	m.t.Helper()
	rig.Must(m.t, m.gives("ipv4", siteName, siteAddress))
	rig.Must(m.t, m.gives("ipv4", "localhost", "127.0.0.1"))
	rig.Must(m.t, m.gives("any", peerName, "EAI_NONAME"))
}

func (m machine) requireServing(version string) {
	m.t.Helper()
	m.AwaitTXT(peerName, m.peer.Records("aware")...)
	if status := m.sh("/usr/bin/ibarpctl status --json"); !strings.Contains(status, "ibarp-"+version) {
		m.t.Fatalf("the server is not of version %s:\n%s", version, status)
	}
}
