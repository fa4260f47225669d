//go:build fabric

package fabric

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestReleaseAndThisVersionFindEachOtherAndFailOver(t *testing.T) {
	p := newPair(t)
	current, old := p.a, p.b
	old.UseRelease()
	current.Launch(noRefresh)
	old.Launch(noRefresh).AwaitOutput("ibarp-release")

	for _, hosts := range [][2]*rig.Host{{current, old}, {old, current}} {
		asker, peer := hosts[0], hosts[1]
		chosen, other := ranked(asker, peer, "aware")
		asker.AwaitTXT(pathTo(peer.Target()), peer.IB[0].Path(), peer.IB[1].Path())

		peer.ListenTCP(":7174")
		application := peer.Start("ibarpctl", "publish", "store", "--port", "7174", "--interface", other.Name)
		asker.AwaitTXT("_store._rdma."+peer.Target(), rig.Record{"gid": other.Port.GID(), "port": "7174"})
		application.Kill()

		chosen.Port.Pull()
		asker.AwaitTXT(peer.Target(), other.Record("aware"))
		asker.AwaitValue(peer.Target(), dns.TypeA, other.IP)
		asker.Rping(peer, peer.Target())

		chosen.Port.Plug()
		chosen.AwaitCarrier()
		asker.AwaitTXT(peer.Target(), peer.Records("aware")...)
	}
	requireNoConflicts(t, current)
	requireNoConflicts(t, old)
}
