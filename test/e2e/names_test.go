package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/resolver/client"
)

// simulationWith starts a simulation with an inventory file that has these lines.
func simulationWith(t *testing.T, lines ...string) *server {
	return start(t, simulation("inventory "+writeFile(t, lines...)))
}

// offline starts a server that has no fabric, and only these inventory files.
func offline(t *testing.T, paths ...string) *server {
	return start(t, block("ib.internal", ibarpWith("interfaces none", "inventory "+strings.Join(paths, " "))))
}

// adapter returns what ibnetdiscover says of an adapter whose port has the GID fe80::5.
func adapter(description string) string {
	return `Ca 1 "H-4" # "` + description + `"` + "\n" + `[1](5) "S-f"[1] # lid 7 lmc 0 "leaf" lid 1 4xEDR`
}

const adapterRecord = "v=ib1 guid=0000000000000005 gid=fe80::5 lid=7 "

func TestSharedFirstLabelJoinsNoMachines(t *testing.T) {
	s := simulationWith(t, "10.0.0.2 ib0.alpha.example alpha", "10.0.0.3 ib0.beta.example beta")
	s.want("A beta", "10.0.0.3")
	s.want("A alpha", "10.0.0.2")
	s.want("PTR 10-0-0-3.ip", "beta.ib.internal.")
}

func TestRoundRobinNameJoinsNoMachines(t *testing.T) {
	var own, pool []string
	for _, n := range []int{2, 3, 5, 6} {
		own = append(own, fmt.Sprintf("10.0.0.%d node%02d", n, n))
		pool = append(pool, fmt.Sprintf("10.0.0.%d pool", n))
	}
	s := simulationWith(t, slices.Concat(own, pool)...)
	wantContains(t, logged.Take(), "[WARNING]", "file:6: pool is on 4 machines")
	s.want("TXT node05", s.ownRecords(5)...)
	for _, n := range []int{2, 3, 6} {
		unplugHost(n)
	}
	s.await("A pool", "10.0.0.5")
}

// ownRecords returns the records of aware host n, with whichever port its name puts first.
func (s *server) ownRecords(n int) []string {
	got := s.addresses(fmt.Sprintf("node%02d", n))
	if len(got) > 0 && got[0].Via == "ib1" {
		return []string{address(n, 1, 0), address(n, 0, 1)}
	}
	return []string{address(n, 0, 0), address(n, 1, 1)}
}

func TestSharedManagementAddressJoinsNoMachines(t *testing.T) {
	s := simulationWith(t, "10.0.0.2 alpha", "10.0.0.3 beta", "192.168.0.9 proxy alpha beta")
	s.want("A beta", "10.0.0.3")
	s.want("A alpha", "10.0.0.2")
	s.want("A proxy", "NXDOMAIN")
}

func TestNodeNameLeadsToItsInterface(t *testing.T) {
	s := simulationWith(t, "172.30.0.8 rail08", "10.0.0.8 rail08-fabric rail08-ib0")
	s.want("A rail08", "10.0.0.8")
}

func TestInterfaceNameGivesItsOwnIPWhileThatLives(t *testing.T) {
	s := simulationWith(t, "10.0.0.2 node02-ib0")
	s.want("A node02-ib0", "10.0.0.2")
	s.want("A node02", "10.0.1.2")
	cluster().Node(2).Interfaces[0].Port().Unplug()
	s.await("A node02-ib0", "10.0.1.2")
}

func TestManagementAddressIsNotPutOnAPort(t *testing.T) {
	s := offline(t, writeFile(t, "172.30.0.5 snipe5", "10.44.0.5 snipe5-ib0"), writeFile(t, adapter("snipe5 HCA-1")))
	s.want("TXT snipe5", adapterRecord+"ip=10.44.0.5 pref=0 kind=static")
	s.want("A snipe5", "10.44.0.5")
	s.want("TXT 172-30-0-5.ip", "v=ib1 ip=172.30.0.5 pref=0 kind=static")
}

func TestClientReadsARecordThatHasOnlyAnIP(t *testing.T) {
	s := offline(t, writeFile(t, "10.44.0.7 avocet7"))
	app := client.Client{Resolver: client.ResolverAt(s.address())}
	got, err := app.Endpoints(t.Context(), "avocet7")
	if err != nil || fmt.Sprint(got) != "[v=ib1 ip=10.44.0.7 pref=0 kind=static]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestDumpFromAnUnpluggedHostReplacesNothing(t *testing.T) {
	dump := writeFile(t, adapter("snipe5 HCA-1"))
	s := offline(t, dump)
	logged.Take()
	check(t, os.Rename(writeFile(t, "vendid=0x2c9", `Ca 1 "H-8" # "head HCA-1"`), dump))
	eventually(t, "the dump is read again", func() bool { return strings.Contains(logged.String(), "inventory: ") })
	wantContains(t, logged.Take(), dump, "no port with a link", "last good contents")
	s.want("TXT snipe5", adapterRecord+"pref=0 kind=static")
}

func TestHostNameBeforeAFactorysDescription(t *testing.T) {
	s := offline(t, writeFile(t, adapter("dunlin3  MT4129 ConnectX7")))
	s.want("TXT dunlin3", adapterRecord+"pref=0 kind=static")
}

func TestChildInterfaceAsNetworkManagerNamesIt(t *testing.T) {
	const gid = ":fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:05 STALE"
	s := offline(t, writeFile(t, "10.44.0.5 dev ib0 lladdr 80:00:00:48"+gid, "10.45.0.5 dev ib0.002c lladdr 80:00:00:49"+gid))
	s.want("TXT 10-45-0-5.ip",
		"v=ib1 guid=0000000000000005 gid=fe80::5 qpn=0x000049 pkey=0x802c ip=10.45.0.5 pref=0 kind=static",
		"v=ib1 guid=0000000000000005 gid=fe80::5 qpn=0x000048 ip=10.44.0.5 pref=1 kind=static")
}
