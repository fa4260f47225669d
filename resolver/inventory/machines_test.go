package inventory

import (
	"slices"
	"strings"
	"testing"
)

// machinesOf gives the IPs of each host, sorted.
func machinesOf(inv *Inventory) string {
	var hosts []string
	for h := range inv.Hosts() {
		var ips []string
		for _, ip := range h.IPs {
			ips = append(ips, strings.TrimPrefix(ip.String(), "10.0."))
		}
		slices.Sort(ips)
		hosts = append(hosts, strings.Join(ips, "+"))
	}
	slices.Sort(hosts)
	return strings.TrimSpace(strings.Join(hosts, " "))
}

func TestEvidenceForOneMachine(t *testing.T) {
	for name, c := range map[string]struct {
		// hosts is a hosts file, with "/" between its lines and without the "10.0." that starts each IP.
		hosts string
		// others has more files, with a form feed between them.
		others string
		// want has the IPs of each machine, joined by "+". It is not checked if it is empty.
		want   string
		report string
	}{
		"one name":                 {hosts: "0.2 a nfs/1.2 a", want: "0.2+1.2"},
		"two ports on one network": {hosts: "0.2 a/0.3 a", want: "0.2+0.3"},
		"interface names": {
			hosts: "0.2 a1-ib0/1.2 a1_ib1/2.2 ib2-a1/3.2 a1ib3/4.2 a1.ib.example/5.2 a1-ibp65s0",
			want:  "0.2+1.2+2.2+3.2+4.2+5.2",
		},
		"interface names as aliases": {
			hosts: "9.2 a a-default/0.2 a-fabric a-ib0/1.2 a-storage a-ib1",
			want:  "0.2+1.2+9.2",
		},
		"the interface before the dot": {
			hosts:  "0.2 ib0.a.example a/1.2 ib1.a.example a/0.3 ib0.b.example b",
			want:   "0.2+1.2 0.3",
			report: "ib0 is on 2 machines",
		},
		"a domain for the fabric": {hosts: "9.2 a.cm.cluster a/0.2 a.ib.cluster", want: "0.2+9.2"},
		"a pool over two rails": {
			hosts:  "0.2 a/1.2 a/0.3 b/0.2 pool/1.2 pool/0.3 pool",
			want:   "0.2+1.2 0.3",
			report: "1 shared name",
		},
		"a pool with a nameless one": {
			hosts:  "0.2 a/0.2 pool/0.3 pool",
			want:   "0.2 0.3",
			report: "pool is on 2 machines",
		},
		"a pool before its members": {
			hosts:  "0.2 pool a/1.3 pool b",
			want:   "0.2 1.3",
			report: "1 ambiguous name",
		},
		"a pool of interfaces": {hosts: "0.2 a/1.3 b/0.2 nfs-ib0/1.3 nfs-ib1", want: "0.2 1.3"},
		"one label in two domains": {
			hosts:  "0.2 n1.a.example n1/1.2 n1.b.example n1",
			want:   "0.2 1.2",
			report: "1 ambiguous name",
		},
		"a shared address": {
			hosts:  "0.2 a/0.3 b/9.9 proxy a b",
			want:   "0.2 0.3 9.9",
			report: "2 ambiguous names",
		},
		"numbers that may be machines": {
			hosts:  "0.2 gpu-ib1/0.3 gpu-ib2",
			want:   "0.2 0.3",
			report: "give both the alias gpu",
		},
		"a domain for each network": {
			hosts:  "9.2 a.cm.cluster a/0.2 a.ib.cluster/8.2 a.ipmi.cluster/1.2 a.ibnet2.cluster",
			others: listed("a HCA-1", 1, 1, 1),
			want:   "0.2+1.2+8.2+9.2",
		},
		"an interface in another domain": {hosts: "9.2 a.cluster.example/0.2 a-ib0.hpc.example", want: "0.2+9.2"},
		"an interface in two domains": {
			hosts:  "9.2 a.east/0.2 a-ib0.east/1.3 a-ib0.west",
			want:   "0.2+9.2 1.3",
			report: "a-ib0 is on 2 machines",
		},
		"a dump in another domain": {
			hosts:  "9.2 a.cluster a/0.2 a-ib0.cluster",
			others: listed("a.example.edu HCA-1", 1, 1, 1),
			want:   "0.2+9.2",
		},
		"a dotted name with networks": {
			hosts: "9.2 a.hpc a.hpc-default/0.2 a.hpc-fabric a.hpc-ib0",
			want:  "0.2+9.2",
		},
		"an interface's name twice": {
			hosts: "9.2 a/0.2 a-fabric a-ib0/1.2 a-storage a-ib0.8001",
			want:  "0.2+1.2+9.2",
		},
		"one IP for two interfaces": {
			hosts:  "9.2 a/0.2 a-ib0/0.2 b-ib0/9.3 b",
			report: "both name an interface",
		},
		"a pool with one named member": {
			hosts:  "0.2 login login1/0.3 login",
			want:   "0.2 0.3",
			report: "login is on 2 machines",
		},
		"a word that is no interface": {
			hosts: "0.2 server/1.2 rdma-server/2.2 server-ibex",
			want:  "0.2 1.2 2.2",
		},
		"a dump settles it": {
			hosts:  "0.2 a nfs/1.2 a login",
			others: listed("a HCA-1", 1, 1, 1),
			want:   "0.2+1.2",
		},
		"a dump's name as an alias": {
			hosts:  "0.2 fast a/1.2 slow a",
			others: listed("a HCA-1", 1, 1, 1),
			want:   "0.2+1.2",
		},
		"ports of one dumped host": {
			hosts: "0.2 fast/1.2 slow", want: "0.2+1.2",
			others: listed("a HCA-1", 1, 1, 1) + listed("a HCA-1", 2, 2, 2) + "\f" + neighbour("10.0.0.2", 1, 1) + neighbour("10.0.1.2", 1, 2),
		},
		"ports of two dumped hosts": {
			hosts: "0.2 pool/1.3 pool", want: "0.2 1.3", report: "pool is on 2 machines",
			others: listed("a HCA-1", 1, 1, 1) + listed("b HCA-1", 1, 2, 2) + "\f" + neighbour("10.0.0.2", 1, 1) + neighbour("10.0.1.3", 1, 2),
		},
		"a floating IP beside its holder's": {
			hosts:  "0.2 a/0.77 scratch",
			others: neighbour("10.0.0.2", 1, 1) + neighbour("10.0.0.77", 1, 1),
			want:   "0.2 0.77",
		},
		"a floating IP seen alone": {
			hosts:  "0.2 a/1.77 scratch",
			others: listed("a HCA-1", 1, 1, 1) + "\f" + neighbour("10.0.1.77", 1, 1),
			want:   "0.2 1.77",
		},
	} {
		t.Run(name, func(t *testing.T) {
			lines := strings.Split(c.hosts, "/")
			// The second round has the lines in reverse, and must give the same machines.
			for range 2 {
				hostsFile := "10.0." + strings.Join(lines, "\n10.0.")
				otherFiles := strings.Split("#\n"+c.others, "\f")
				inv, rep := load(t, append([]string{hostsFile}, otherFiles...)...)
				if got := machinesOf(inv); got != c.want && c.want != "" {
					t.Errorf("%q makes the machines %s, want %s", lines, got, c.want)
				}
				wantReport(t, rep, c.report)
				checkConsistent(t, inv)
				slices.Reverse(lines)
			}
		})
	}
}

func TestPoolInALaterFileIsNoDisagreement(t *testing.T) {
	inv, rep := load(t, "10.0.0.2 alder\n10.0.0.3 birch\n", "10.0.0.2 pool\n10.0.0.3 pool\n")
	wantHosts(t, inv, "alder/pool [10.0.0.2]", "birch/pool [10.0.0.3]")
	wantReport(t, rep, "")
}

func TestNameBeforeAFactorysDescription(t *testing.T) {
	for _, description := range []string{"elm  MT4129 ConnectX7", "elm Mellanox Technologies", "ELM.example mlx5_0 ConnectX-6", "elm\tBlueField-3"} {
		inv, _ := load(t, listed(description, 1, 7, 70), listed("MT4129 ConnectX7", 1, 8, 80)+listed("ConnectX-5 VPI adapter", 1, 9, 90))
		wantHosts(t, inv, "elm [] {fe80::7 lid=70}", "[] {fe80::8 lid=80}", "[] {fe80::9 lid=90}")
	}
}

func TestChildInterfacesAreOneHost(t *testing.T) {
	for device, pkey := range map[string]string{"ib0.002c": " pkey=0x802c", "ib0.802C": " pkey=0x802c", "ib0.0x802c": " pkey=0x802c", "storage": ""} {
		inv, _ := load(t, neighbour("10.0.0.1", 0x48, 1)+strings.Replace(neighbour("10.1.0.1", 0x49, 1), "ib0", device, 1))
		wantHosts(t, inv, "[10.0.0.1 10.1.0.1] {fe80::1 qpn=0x000048 10.0.0.1} {fe80::1 qpn=0x000049"+pkey+" 10.1.0.1}")
	}
}

func TestAHostIsNamedForItsMachineAndNotForOnePort(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.2 elm-ib0\n10.0.1.2 elm-ib1\n172.30.0.2 elm": "elm",
		"10.0.0.2 elm-ib0 elm\n10.0.1.2 elm-ib1 elm":         "elm",
		"10.0.0.2 elm-fabric elm-ib0\n172.30.0.2 elm":        "elm",
		"10.0.0.2 elm-ib0\n10.0.1.2 elm-ib1":                 "elm",
		"10.0.0.2 elm-ib0\f" + listed("elm HCA-1", 1, 1, 1):  "elm",
		"10.0.0.2 elm-ib0": "elm-ib0",
		"10.0.0.2 elm-ib0\n10.0.1.2 elm-ib1\n192.0.2.9 proxy elm": "elm-ib0",
	} {
		inv, _ := load(t, strings.Split(text, "\f")...)
		if got := inv.ByName("elm-ib0").Name; got != want {
			t.Errorf("%q names the host %s, want %s", text, got, want)
		}
		checkConsistent(t, inv)
	}
}
