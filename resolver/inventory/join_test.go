package inventory

import (
	"fmt"
	"strings"
	"testing"
)

func TestSamplesJoinInAnyOrder(t *testing.T) {
	texts := []string{sample(t, "hosts"), sample(t, "ibnetdiscover"), sample(t, "neigh"), sample(t, "ibacm_hosts.data")}
	for range texts {
		texts = append(texts[1:], texts[0])
		inv, rep := load(t, texts...)
		wantReport(t, rep, "")
		checkConsistent(t, inv)
		for name, want := range map[string]string{
			"head":      "[10.0.0.1 10.0.1.1] [0002c90300000a01 0002c90300000a02] 2",
			"birch":     "[10.0.0.2 fd00::2] [0002c90300000b01] 1",
			"cedar-ib0": "[10.0.0.3 10.1.0.3] [0002c90300000c01 0002c90300000c11] 3",
		} {
			h := inv.ByName(name)
			if got := fmt.Sprint(h.IPs, h.Ports, len(h.Endpoints)); got != want {
				t.Errorf("%s has %s, want %s", name, got, want)
			}
		}
	}
}

func TestJoining(t *testing.T) {
	for name, c := range map[string]struct {
		files  []string
		want   []string
		report string
	}{
		"a second name for an IP is an alias": {
			files: []string{"10.0.0.1 alder\n10.0.0.1 nfs\n"},
			want:  []string{"alder/nfs [10.0.0.1]"},
		},
		"an alias ties interfaces together": {
			files: []string{"10.0.0.1 alder-ib0 alder\n10.0.1.1 alder-ib1 alder\n"},
			want:  []string{"alder/alder-ib0/alder-ib1 [10.0.0.1 10.0.1.1]"},
		},
		"an alias does not tie machines together": {
			files:  []string{"10.0.0.1 gpu-1 gpu\n10.0.0.2 gpu-2 gpu\n"},
			want:   []string{"gpu-1/gpu [10.0.0.1]", "gpu-2/gpu [10.0.0.2]"},
			report: "1 shared name (a:2: gpu is on 2 machines, here and first in a:1",
		},
		"a later file adds a rail": {
			files: []string{"10.0.0.1 alder\n", "10.0.1.1 alder\n"},
			want:  []string{"alder [10.0.0.1 10.0.1.1]"},
		},
		"two addresses for a name on one network": {
			files:  []string{"10.0.0.1 alder\n", "10.0.0.9 alder\n"},
			want:   []string{"alder [10.0.0.1]"},
			report: "b:1: alder is given 10.0.0.9, but has 10.0.0.1 in a",
		},
		"two names for an IP": {
			files:  []string{"10.0.0.1 alder\n", "10.0.0.1 birch\n"},
			want:   []string{"alder [10.0.0.1]"},
			report: "b:1: 10.0.0.1 is given to birch, but belongs to alder in a",
		},
		"two ports for an IP": {
			files:  []string{neighbour("10.0.0.1", 0x48, 1), "10.0.0.1 fe80::2\n"},
			want:   []string{"[10.0.0.1] {fe80::1 qpn=0x000048 10.0.0.1}"},
			report: "b:1: 10.0.0.1 is put at fe80::2, but is at fe80::1 QPN 0x000048 in a",
		},
		"two names for a port": {
			files:  []string{"alder fe80::1\n", listed("birch HCA-1", 1, 1, 5)},
			want:   []string{"alder [] {fe80::1 lid=5}"},
			report: "b:1: fe80::1 is given to birch, but belongs to alder in a",
		},
		"two LIDs for a port": {
			files:  []string{listed("alder HCA-1", 1, 1, 5), listed("alder HCA-1", 1, 1, 6)},
			want:   []string{"alder [] {fe80::1 lid=5}"},
			report: "b:1: port 0000000000000001 is given LID 6, but has 5 in a",
		},
		"a host on two subnets": {
			files: []string{listed("alder HCA-1", 1, 2, 5), listed("alder HCA-2", 1, 1, 5)},
			want:  []string{"alder [] {fe80::2 lid=5} {fe80::1 lid=5}"},
		},
		"a real prefix replaces the dump's": {
			files: []string{listed("alder HCA-1", 1, 1, 5), "alder-ib0 fec0::1\n"},
			want:  []string{"alder/alder-ib0 [] {fec0::1 lid=5}"},
		},
		"an old neighbour table does not merge machines": {
			files:  []string{neighbour("10.0.0.1", 0x48, 2), "10.0.0.1 alder\n", listed("alder HCA-1", 1, 1, 5) + listed("birch HCA-1", 1, 2, 6)},
			want:   []string{"alder [10.0.0.1] {fe80::1 lid=5}", "birch [] {fe80::2 lid=6}"},
			report: "a:1: 10.0.0.1 is put at fe80::2 QPN 0x000048, but belongs to alder in b",
		},
		"containers on one port stay apart": {
			files: []string{
				"10.0.0.1 alder\n10.0.0.51 pod1\n", listed("alder HCA-1", 1, 1, 5),
				neighbour("10.0.0.51", 0x51, 1) + neighbour("10.0.0.52", 0x52, 1) + neighbour("10.0.0.1", 0x48, 1),
			},
			want: []string{
				"alder [10.0.0.1] {fe80::1 lid=5 qpn=0x000048 10.0.0.1}",
				"pod1 [10.0.0.51] {fe80::1 lid=5 qpn=0x000051 10.0.0.51}",
				"[10.0.0.52] {fe80::1 lid=5 qpn=0x000052 10.0.0.52}",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, rep := load(t, c.files...)
			wantHosts(t, inv, c.want...)
			wantReport(t, rep, c.report)
			checkConsistent(t, inv)
		})
	}
}

func TestOneHostIsBounded(t *testing.T) {
	var hosts, ports strings.Builder
	for i := range maxAddresses + 1 {
		fmt.Fprintf(&hosts, "fd00::%x alder\n", i+1)
		fmt.Fprintf(&ports, "alder fe80::%x\n", i+1)
	}
	inv, rep := load(t, hosts.String(), ports.String())
	wantReport(t, rep, "a:257: fd00::101 is past the limit of 256 IPs")
	wantReport(t, rep, "b:257: fe80::101 is past the limit of 256 endpoints")
	checkConsistent(t, inv)
}
