//go:build fabric

package fabric

import (
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/resolver/record"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestEveryFieldEqualsSysfsAndSaquery(t *testing.T) {
	p := awarePair(t)
	a, b, c := p.a, p.b, p.fabric.Host("c")

	for _, hosts := range [][2]*rig.Host{{a, b}, {b, a}} {
		asker, peer := hosts[0], hosts[1]
		want := peer.Records("aware")
		for i := range want {
			want[i]["guid"] = peer.Ports[0].GUID()
		}
		checkTarget(t, asker, peer.Target(), want...)
		for i, link := range peer.IB {
			holder, sibling := want[i].With("pref", "0"), want[1-i].With("pref", "1")
			reverse, err := dns.ReverseAddr(link.IP)
			rig.Must(t, err)
			checkTarget(t, asker, link.Target(), holder, sibling)
			asker.AwaitTXT(link.Port.GUID()+".guid."+rig.Zone, want...)
			asker.AwaitTXT(reverse, holder, sibling)
			asker.AwaitValue(reverse, dns.TypePTR, dns.Fqdn(peer.Target()))
		}

		// A port's GUID puts that port first.
		asker.AwaitTXT(peer.Ports[1].GUID()+".guid."+rig.Zone, want[1].With("pref", "0"), want[0].With("pref", "1"))
	}

	// Host c runs no daemon.
	for _, link := range c.IB {
		want := link.Record("legacy").With("guid", link.Port.GUID())
		checkTarget(t, a, link.Target(), want)
		a.AwaitTXT(link.Port.GUID()+".guid."+rig.Zone, want)
	}

	a.AwaitTXT(a.Target(), a.Records("aware")...)
	for _, absent := range []string{rig.IPTarget("10.0.0.99"), rig.IPTarget("192.0.2.1"), "nobody." + rig.Zone} {
		rig.Eventually(t, a.Answers(absent, dns.RcodeNameError))
	}
}

// checkTarget waits until a target's TXT, A, binary and path records are right, and agree.
// The types can disagree for a moment, because the ranking changes as the asker hears more ports.
func checkTarget(t *testing.T, asker *rig.Host, target string, want ...rig.Record) {
	t.Helper()
	rig.Eventually(t, func() error {
		addresses := asker.AwaitTXT(target, want...)
		return errors.Join(
			asker.Gives(target, dns.TypeA, addresses[0]["ip"])(),
			compareBinary(t, asker, target),
			asker.Serves(pathTo(target), saPaths(t, asker, addresses)...)())
	})
}

// saPaths returns what saquery says of the path to each address, from the interface in its via.
func saPaths(t *testing.T, asker *rig.Host, addresses []rig.Record) (paths []rig.Record) {
	t.Helper()
	for pref, address := range addresses {
		via := slices.IndexFunc(asker.IB[:], func(i *rig.Interface) bool { return i.Name == address["via"] })
		if via < 0 || address["pref"] != strconv.Itoa(pref) {
			t.Fatalf("record %d has a wrong via or pref: %v", pref, address)
		}
		path := asker.SAQuery(asker.Ports[via], address["gid"], address["pkey"])
		paths = append(paths, path.With("pref", address["pref"]).With("stale", rig.Absent))
	}
	return paths
}

// compareBinary checks that a target's binary records say what its TXT records do.
func compareBinary(t *testing.T, asker *rig.Host, target string) error {
	t.Helper()
	const binaryType = 65280
	reply, err := asker.Query(target, binaryType)
	if err != nil {
		return err
	}
	var texts []string
	for _, rr := range reply.Answer {
		data, err := hex.DecodeString(rr.(*dns.RFC3597).Rdata)
		rig.Must(t, err)
		address, err := record.ParseAddressRData(data)
		rig.Must(t, err)
		texts = append(texts, address.String())
	}
	return asker.Gives(target, dns.TypeTXT, texts...)()
}
