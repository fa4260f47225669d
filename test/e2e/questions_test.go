package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/resolver/client"
)

func TestScopes(t *testing.T) {
	s := start(t, simulation("publish own 7471"))
	for _, scope := range []string{"ib0.via", "MLX5_0.via", "ffff.pkey.ib0.via", "ib0.via.0x7fff.pkey"} {
		for _, target := range []string{"node02", "10-0-1-2.ip", "0002c90300000022.guid", "2.lid"} {
			s.await("A "+target+"."+scope, "10.0.0.2")
			s.want("TXT "+target+"."+scope, address(2, 0, 0))
			s.want("TXT _path."+target+"."+scope, path(2, 0, 0))
			s.want("PTR "+target+"."+scope, "node02.ib.internal.")
			s.wantBinaryLikeText(target + "." + scope)
		}
		s.want("TXT node04."+scope, address(4, 0, 0))
		s.wantNegative("A "+scope, "NODATA")
	}
	s.want("SRV _demo._rdma.node05.ib1.via", "0 0 7471 10-0-1-5.ip.ib1.via.ib.internal.")
	s.want("A own.svc.ib1.via", "10.0.1.1")

	cluster().Node(5).Interfaces[1].Port().Unplug()
	s.await("A node05.ib1.via", "NODATA")
	s.wantNegative("TXT _path.node05.ib1.via", "NODATA")
	s.wantNegative("SRV _demo._rdma.node05.ib1.via", "NODATA")
}

func TestMalformedNamesAreDeniedUnasked(t *testing.T) {
	s := start(t, simulation())
	asked := func() float64 {
		return requestsSent() + float64(saQueries())
	}
	before := asked()
	for _, name := range []string{
		// Scopes that name nothing on this host, or are malformed.
		"node02.ib9.via", "node04.ib9.via", "ib9.via", "demo.svc.ib9.via", "2.lid.ib9.via",
		"node02.8001.pkey", "node02.0.pkey", "node02.8000.pkey", "node02.10000.pkey", "node02.xyz.pkey",
		"node02.ib0.via.ib1.via", "node02.ffff.pkey.ffff.pkey", "node02.-x.via", "a.b.ib0.via", "_path.ib0.via",
		// LIDs.
		"0.lid", "49152.lid", "65536.lid", "0x.lid", "0xc000.lid", "012.lid", "1_0.lid", "-1.lid", "2bf.lid", "x.2.lid",
		// Pools.
		"-kv.svc", "_kv.svc", "a.kv.svc", strings.Repeat("a", 63) + ".svc",
	} {
		for _, qtype := range []string{"A", "TXT", "PTR"} {
			s.wantNegative(qtype+" "+name, "NXDOMAIN")
		}
	}
	if after := asked(); after != before {
		t.Errorf("%v questions were sent", after-before)
	}
}

func requestsSent() (sent float64) {
	for class, n := range daemon.Current().Engine().Stats().Messages {
		if class.Direction == "out" && class.Kind == "request" {
			sent += float64(n)
		}
	}
	return sent
}

func TestHostsMayBeNamedLidSvcViaOrPkey(t *testing.T) {
	s := start(t, simulation("inventory "+writeFile(t, "10.0.0.2 lid", "10.0.0.3 svc", "10.0.0.5 via", "10.0.0.6 pkey")))
	for name, ip := range map[string]string{"lid": "10.0.0.2", "svc": "10.0.0.3", "via": "10.0.0.5", "pkey": "10.0.0.6"} {
		s.want("A "+name, ip)
		s.want("A "+name+".ffff.pkey.ib0.via", ip)
	}
}

func TestAZoneForEachFabric(t *testing.T) {
	s := start(t, block("ib.internal", ibarpWith("simulate", "via ib0"))+
		block("storage.internal", ibarpWith("via ib[1-9]"))+
		block("other.internal", ibarpWith("via eth*")))
	s.want("A node02", "10.0.0.2")
	s.want("A node02.storage.internal.", "10.0.1.2")
	s.want("TXT _path.node02.storage.internal.", path(2, 1, 0))
	s.wantNegative("A node02.ib1.via", "NXDOMAIN")
	s.want("A node02.other.internal.", "SERVFAIL 14: no IPoIB interface")
}

func TestPools(t *testing.T) {
	s := start(t, simulation())
	c := client.Client{Resolver: client.ResolverAt(s.address())}
	members, err := c.Members(t.Context(), "demo.svc")
	check(t, err)
	var nodes []string
	for _, m := range members {
		nodes = append(nodes, m.Node)
	}
	nodes = slices.Compact(nodes) // a node's two ports must be next to each other
	slices.Sort(nodes)
	if fmt.Sprint(nodes) != "[node05 node06 node07]" || len(members) != 6 {
		t.Fatalf("got %v", members)
	}
	s.want("A demo.svc", members[0].IPs[0].String())
	s.wantNegative("AAAA demo.svc", "NODATA")
	s.wantNegative("PTR demo.svc", "NODATA")

	paths, err := c.Paths(t.Context(), "demo.svc")
	check(t, err)
	if paths[0].DGID != members[0].GID {
		t.Errorf("the paths are %v", paths)
	}

	srv := outcome(s.ask("SRV demo.svc"))
	bestTarget := strings.ReplaceAll(members[0].IPs[0].String(), ".", "-") + ".ip.ib.internal."
	if len(srv) != 6 || srv[0] != "0 0 7471 "+bestTarget {
		t.Errorf("got %q", srv)
	}
	s.wantNegative("A nobody.svc", "NXDOMAIN")
}

func TestAPoolTooLargeForUDP(t *testing.T) {
	s := start(t, block("ib.internal", ibarpWith("simulate 32")))
	members := 0
	for n := 2; n <= cluster().Len(); n++ {
		if peer := cluster().Node(n).Engine; peer != nil {
			_, err := peer.Publish("", query.Service{Name: "kv", Port: 1})
			check(t, err)
			members++
		}
	}
	eventually(t, "TCP gives every member", func() bool {
		m := s.exchange("tcp", question("TXT kv.svc"))
		return len(m.Answer) == 2*members
	})
	whole := s.exchange("tcp", question("TXT kv.svc"))
	cut := s.exchange("udp", question("TXT kv.svc"))
	if !cut.Truncated || len(cut.Answer) == 0 || !dns.IsDuplicate(cut.Answer[0], whole.Answer[0]) {
		t.Errorf("over UDP: %v", cut)
	}
}

func TestPublishFollowsReloads(t *testing.T) {
	s := start(t, simulation("publish kv 1", "publish NFS 20049"))
	s.want("SRV kv.svc.ib0.via", "0 0 1 10-0-0-1.ip.ib0.via.ib.internal.")
	check(t, s.reload(simulation("publish kv 2")))
	s.await("SRV kv.svc.ib0.via", "0 0 2 10-0-0-1.ip.ib0.via.ib.internal.")
	s.wantNegative("SRV _nfs._rdma.node01", "NXDOMAIN")

	for lines, want := range map[string]string{
		"publish kv 1\npublish kv 2": "already published with port 1",
		"publish kv 0":               "from 1 to 65535",
		"publish a.b 1":              "not one label",
		"publish kv":                 "publish NAME PORT",
		"via ib[":                    "syntax error",
		"via ib0\nvia ib1":           "already given",
	} {
		err := s.reload(simulation(lines))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", lines, err)
		}
	}
}

func TestLIDs(t *testing.T) {
	s := start(t, simulation())
	s.want("A 104.lid", "10.0.1.4")
	s.want("PTR 0x68.lid", "node04.ib.internal.")
	s.await("TXT 102.lid", node02...)

	// The server knows these legacy hosts only from the SA.
	cluster().Node(8).Host.SetName("Store7.example \x1b[2J\"")
	cluster().Node(12).Host.SetName("")
	s.want("PTR 8.lid", "store7.ib.internal.")
	s.want("TXT _ports.8.lid", "v=ibport1 gid=fe80::2:c903:0:81 lid=8 node=store7 rport=1")
	s.want("TXT 8.lid", "v=ib1 guid=0002c90300000081 gid=fe80::2:c903:0:81 lid=8 via=ib0 pref=0 kind=static rport=1 src=10.0.0.1")
	s.wantNegative("PTR 12.lid", "NODATA")
	s.wantNegative("PTR 999.lid", "NXDOMAIN")

	// Two hosts have the same LID, each on another rail.
	cluster().Node(2).Interfaces[0].Port().SetLID(703)
	cluster().Node(3).Interfaces[1].Port().SetLID(703)
	s.await("PTR 703.lid", "node02.ib.internal.", "node03.ib.internal.")
	s.wantNegative("A 703.lid", "NODATA")
	s.want("A 703.lid.ib1.via", "10.0.1.3")

	unplugHost(3)
	s.await("A node03", "NODATA")
	s.want("PTR 703.lid.ib1.via", "node03.ib.internal.")
}

func TestLIDsFromFilesAlone(t *testing.T) {
	s := offline(t, writeFile(t, adapter("snipe5 HCA-1")))
	s.want("PTR 7.lid", "snipe5.ib.internal.")
	s.want("TXT 7.lid", adapterRecord+"pref=0 kind=static")
	for _, name := range []string{"8.lid", "kv.svc", "snipe5.ib0.via", "ib0.via"} {
		s.wantNegative("TXT "+name, "NXDOMAIN")
	}
}

// A resolver that minimises names asks for each label in turn, and gives up at an NXDOMAIN.
func TestTheLabelsAboveAPoolALIDOrAScopeExist(t *testing.T) {
	s := start(t, simulation())
	var asking sync.WaitGroup
	for _, label := range []string{"svc", "lid", "via", "pkey", "ip", "guid"} {
		for _, qtype := range []string{"A", "NS"} {
			asking.Go(func() { s.wantNegative(qtype+" "+label, "NODATA") })
		}
	}
	asking.Wait()
}

func TestAHostMayHaveTheNameOfSuchALabel(t *testing.T) {
	s := start(t, simulation("inventory "+writeFile(t, "10.0.0.4 svc")))
	s.want("A svc", "10.0.0.4")
}

func TestASwitchIsNoHost(t *testing.T) {
	s := start(t, simulation())
	cluster().Rail(0).AddSwitch("node02", sim.PortConfig{GUID: 0xf452140300001, LID: 900})
	s.want("TXT _ports.900.lid", "v=ibport1 gid=fe80::f:4521:4030:1 lid=900 type=switch node=node02")
	for _, qtype := range []string{"PTR", "A", "TXT"} {
		s.wantNegative(qtype+" 900.lid", "NODATA")
	}
}
