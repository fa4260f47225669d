package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

func TestWarmReadsWhatLaunchersWrite(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 8").Socket)
	for launcher, file := range map[string]string{
		"Open MPI":        "node02 slots=4 max_slots=8\nnode03 slots = 4\nann@node05 slots= 2 port =22\n",
		"Open MPI, ranks": "rank 0=node02 slot=1:0-2\nrank 1 = node03 slot=0:0,1\nrank 2=node05 slot=*\nrank 3=node02 slot=3\n",
		"MPICH":           "node02:4\nnode03:2 ifhn=node03-ib0 binding=user:0,1\nnode05 # spare\n",
		"MVAPICH":         "node02:2:mlx5_0\nnode03:mlx5_1\nnode05:8:mlx5_0:1\n",
		"Slurm":           "node[02-03]*4,node05*2\n",
		"Grid Engine": "node02.cluster.example 4 all.q@node02.cluster.example UNDEFINED\n" +
			"node03 2 all.q@node03 0,0:0,1\nnode05 1 long.q <NULL>\nnode05 1 all.q 0,0\n",
		"PBS":                   "node02.cluster.example\nnode02.cluster.example\nnode03.cluster.example\nnode05.cluster.example\n",
		"PBS, exec_host":        "node02/0*4+node03/0-3,8+node05/1\n",
		"Torque":                "node02:ppn=4+node03:ppn=4\nnode05 np=8\n",
		"LSF":                   "node02 4 node03 4 node05 16\n",
		"LSF, bjobs":            "4*node02:2*node03:node05\n",
		"LSF, bjobs, one slot":  "node02:node03:node05\n",
		"PBS, exec_vnode":       "(node02:ncpus=4:mem=1048576kb)+(node03[0]:ncpus=4+node03[1])+(node05[gpu0]:ngpus=1)\n",
		"Open MPI, comments":    "// node06\nnode02 /* node07\nnode08 # */ node03 // /* \nnode05 slots=4 # /*\n",
		"xCAT":                  "node02-node03\nnode05\n",
		"xCAT, in a domain":     "node02.cluster.example-node03.cluster.example,node05\n",
		"names of interfaces":   "node02-ib0 slots=4\nnode03-ib1.cluster.example\nnode05ib\nnode02\n",
		"LSF, affinity":         "node02 0,1,2 0 2\nnode03 4-7 1 2\nnode05 3\n",
		"DeepSpeed":             "node02 slots=8\nnode03 slots=8\nnode05 slots=8\n",
		"several spellings":     "node02\nNODE02\nnode02.ib.internal\nnode02.cluster.example\nnode03\nnode05.\n",
		"carriage returns only": "node02 # first\rnode03\rnode05\r",
		"one long line":         strings.Repeat("node02,", 20_000) + "node03,node05",
	} {
		t.Run(launcher, func(t *testing.T) {
			c := &tool{t, c.Env}
			c.expect("flush", exitOK)
			c.Stdin = strings.NewReader(file)
			if got := decode[warmReport](c, "warm -f -", exitOK); got.Hosts != 3 || got.Warm != 3 {
				t.Errorf("got %+v", got)
			}
			c.expect("cache node02 node03 node05", exitOK)
		})
	}
}

func TestWarmNamesTheLineThatItCannotRead(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4").Socket)
	for line, want := range map[string]string{
		"4 node03":             `"4" is a number with no host before it`,
		"NodeName=node[03-04]": `"NodeName=node\[03-04\]" is a setting with no host before it`,
		"^node03":              `"\^node03" is not a host name`,
		"node03,+n1":           `"\+n1" is not a host name`,
		"+n1":                  `"\+n1" is not a host name`,
		"node3,4":              `"4" is a number with no host before it`,
		"(node03:ncpus=4":      `"\(node03:ncpus=4" is not a host name`,
		"/* node03":            `this comment has no \*/`,
		"node03:4:node04":      `"node03:4:node04" is not a host name`,
		"node03 10.0.0.256":    `"10.0.0.256" is not a host name`,
		"node[03-04":           `.*brackets do not match`,
		"\x1b[2J]":             `.*\\x1b`,
	} {
		c.Stdin = strings.NewReader("node02\r\n" + line + "\r\n")
		c.expect("warm -f -", exitUsage, "standard input, line 2: "+want)
	}
	c.Stdin = strings.NewReader("# nothing yet\n")
	c.expect("warm node02 -f -", exitUsage, "standard input names no host")
}

func TestEveryCommandReadsLaunchersLists(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4").Socket)
	const list = " node02:4,NODE02 4 node03.cluster.example 2 node03*2 10.0.0.4:2"
	var got []string
	// Only lookup asks for a full name as it is written, so its list must be in the zone.
	inZone := strings.ReplaceAll(list, "cluster.example", "ib.internal")
	for _, a := range decode[lookupReport](c, "lookup"+inZone, exitOK).Answers {
		got = append(got, a.DNSName)
	}
	if want := []string{"node02.ib.internal", "node03.ib.internal", "10-0-0-4.ip.ib.internal"}; !slices.Equal(got, want) {
		t.Errorf("looked up %q", got)
	}
	c.expect("warm"+list, exitOK, "^warmed 3 of 3 hosts", "cluster.example is not one of ibarp's zones; asking under ib.internal")
	c.expect("cache"+list, exitOK)
	c.expect("verify"+list, exitOK)
	c.expect("flush"+list, exitOK, "forgot 4 nodes") // Each port of the legacy host counts as a node.
	c.expect("lookup 101 102", exitFinding, `101\.ib\.internal: no such host`, `102\.ib\.internal: no such host`)
}

func TestHostsThatShareAFirstLabelAreNotTakenForOne(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4").Socket)
	c.expect("warm node02.east.example node02.west.example", exitUsage,
		"node02.east.example and node02.west.example would both be node02.ib.internal")
}

func TestANameInAnotherOfIbarpsZonesIsAskedAsWritten(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "storage.test", "simulate 4").Socket)
	c.expect("warm --zone compute.test node02.storage.test", exitOK, `\Awarmed 1 of 1 host`)
}

func TestWarmFailsForAnEmptyAnswer(t *testing.T) {
	// One port is on no fabric that the SA knows, and the other is known with no IP.
	file := filepath.Join(t.TempDir(), "ibacm_hosts.data")
	const ports = "remote fe80::2:c903:9:1\n192.0.2.7 fe80::2:c903:9:1\nbare fe80::2:c903:0:41\n"
	if err := os.WriteFile(file, []byte(ports), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Run("with paths", func(t *testing.T) {
		server := plugintest.Start(t, "ib.internal", "simulate 4", "inventory "+file)
		c := newTool(t, server.Socket)
		c.expect("warm bare", exitFinding, "^bare: the host has no IP address$")
		c.expect("warm 0002c90300000041", exitOK)
		c.expect("warm remote", exitFinding, "^remote: this host has no path to it$")
		c.expect("warm remote node02 --server "+server.DNS, exitFinding, "^warmed 1 of 2", "^remote: this host has no path to it$")
		c.expect("warm remote --no-paths", exitOK)
	})
	t.Run("without", func(t *testing.T) {
		c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4", "paths off").Socket)
		c.expect("warm node02", exitOK)
	})
}

func TestLocalhostIsThisHost(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 4").Socket)
	c.Stdin = strings.NewReader("localhost slots=4\n127.0.0.1\nLOCALHOST.localdomain\n::1\nnode01\nnode02\n")
	c.expect("warm -f -", exitOK, `\Awarmed 2 of 2 hosts`)
	c.expect("env nccl localhost node02", exitOK, `\Aexport NCCL_IB_HCA='=mlx5_0:1,mlx5_1:1'$`)
	c.expect("lookup localhost", exitOK, "^node01 GUID")
}

func TestEveryCommandReadsXCATsRange(t *testing.T) {
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 8").Socket)
	c.expect("lookup node05-node07", exitOK, "^node05 GUID", "^node06 GUID", "^node07 GUID")
	c.expect("rails node05-node07", exitOK, `^node\[05-07\] mlx5_0`)
	c.expect("cache node05-node07", exitOK, "^Level 2: 3 nodes")
	c.expect("verify node05-node07", exitOK, "checked 6 paths")
	c.expect("flush node05-node07", exitOK, "forgot 3 nodes")
	c.expect("warm node07-node09", exitFinding, "^warmed 2 of 3 hosts", "^node09: no such host$")
}

func TestAHostThatReallyHasSuchANameComesFirst(t *testing.T) {
	hosts := saved(t, "hosts", "10.0.0.2 node05-node07", "10.0.0.3 node06-ib0", "10.0.0.99 node07-ib0")
	c := newTool(t, plugintest.Start(t, "ib.internal", "simulate 8", "inventory "+hosts).Socket)
	c.expect("warm node05-node07 node06-ib0", exitOK, "^warmed 2 of 2 hosts")

	// Every aware peer is in the cache. Only those that were warmed have a path there.
	for ip, wantPath := range map[string]bool{"10.0.0.2": true, "10.0.0.3": true, "10.0.0.5": false, "10.0.0.6": false} {
		node := decode[cacheReport](c, "cache "+ip, exitOK).Level2[0]
		hasPath := len(node.Endpoints[0].Paths) > 0
		if hasPath != wantPath {
			t.Errorf("%s should have a path: %v; got %+v", ip, wantPath, node)
		}
	}

	c.expect("warm node07-ib0", exitFinding, "^node07-ib0: the host is known, but has no live endpoint")
	c.expect("warm node99-ib0", exitFinding, "^node99-ib0: no such host")
}
