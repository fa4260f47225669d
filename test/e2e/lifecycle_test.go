package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/test/loopback"
)

// badCorefiles returns Corefiles that fail at each stage of a reload.
func badCorefiles(t *testing.T) []string {
	clash := block("example.org:" + takenPort(t))
	return []string{
		simulation("refresh never"),
		simulation("name other") + block("example.org", "forward"),
		simulation("name other", "inventory "+writeFile(t, "no known format")),
		simulation("name other", "control other.sock") + clash,
		block("ib.internal", ibarpWith("simulate 4", "name other")) + clash,
	}
}

func (s *server) wantReloadToFail(corefile string) {
	s.t.Helper()
	err := s.reload(corefile)
	if err == nil {
		s.t.Fatalf("the server loaded:\n%s", corefile)
	}
}

func TestHundredReloadsKeepTheCacheAndLeakNothing(t *testing.T) {
	before := goleak.IgnoreCurrent()
	options := []string{"control " + socketPath(t), "inventory " + writeFile(t, "10.0.0.8 storage")}
	bad := badCorefiles(t)
	s := start(t, simulation(options...))
	s.want("TXT _path.node04", path(4, 0, 0), path(4, 1, 1))
	engine := daemon.Current().Engine()
	queries := cluster().Rail(0).Queries()
	descriptors := countDescriptors(t)

	name := "node01"
	for i := range 100 {
		if i%2 == 1 {
			name = fmt.Sprintf("name%d", i)
			check(t, s.reload(simulation(append(options, "name "+name)...)))
		} else {
			s.wantReloadToFail(bad[i/2%len(bad)])
		}
		s.want("PTR 10-0-0-1.ip", name+".ib.internal.")
		s.want("TXT _path.node04", path(4, 0, 0), path(4, 1, 1))
	}

	if daemon.Current().Engine() != engine || cluster().Rail(0).Queries() != queries {
		t.Error("the cache was lost")
	}
	eventually(t, "descriptors are closed", func() bool { return countDescriptors(t) <= descriptors })
	s.stop()
	goleak.VerifyNone(t, before)
}

// countDescriptors returns the number of open files. Call it only after a reload that succeeded.
// Caddy keeps the listeners of a failed reload until then, and the garbage collector closes them.
func countDescriptors(t *testing.T) int {
	runtime.GC()
	open, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(open)
}

func TestReloadsThatAddAndRemoveThePlugin(t *testing.T) {
	without := block("ib.internal", "hosts {\n192.0.2.1 node02.ib.internal\n}")
	s := start(t, without)
	s.wantReloadToFail(simulation() + block("example.org:"+takenPort(t)))
	if daemon.Current() != nil {
		t.Fatal("a reload that failed has left an engine running")
	}

	check(t, s.reload(simulation()))
	s.want("A node02", "10.0.1.2")
	engine := daemon.Current().Engine()

	check(t, s.reload(without))
	s.want("A node02", "192.0.2.1")
	if engine.Ready() == nil || daemon.Current() != nil {
		t.Error("the engine outlives its directive")
	}
}

func TestReloadsThatChangeTheFabric(t *testing.T) {
	s := start(t, simulation())
	check(t, s.reload(block("ib.internal", ibarpWith("interfaces none"))))
	s.want("A node02", "NXDOMAIN")
	check(t, s.reload(block("ib.internal", ibarpWith("simulate 300"))))
	s.want("A 10-0-1-44.ip", "10.0.1.44")
	s.want("PTR 10-0-1-43.ip", "node299.ib.internal.")
}

func TestServerBlocksShareOneEngine(t *testing.T) {
	second := &server{t: t, port: loopback.Port(t)}
	s := start(t, block("ib.internal", ibarpWith("simulate"))+block("ib.internal:"+second.port, ibarpWith("answer all")))
	s.want("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
	queries := cluster().Rail(0).Queries()

	second.want("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
	if cluster().Rail(0).Queries() != queries {
		t.Error("the second block has a cache of its own")
	}
	s.want("A node02", "10.0.1.2")
	second.want("A node02", "10.0.1.2", "10.0.0.2")
}

func TestGoodbyeOnShutdownAndNotOnReload(t *testing.T) {
	s := start(t, simulation())
	engine := daemon.Current().Engine()
	goodbyes := func() uint64 {
		return engine.Stats().Messages[ibarp.MessageClass{Group: "extended", Direction: "out", Kind: "goodbye"}]
	}
	check(t, s.reload(simulation()))
	if goodbyes() != 0 {
		t.Error("a goodbye on reload")
	}
	s.stop()
	if goodbyes() == 0 {
		t.Error("no goodbye on shutdown")
	}
}

func TestNoInterface(t *testing.T) {
	ready := "127.0.0.1:" + loopback.Port(t)
	s := start(t, block("ib.internal", "ready "+ready, ibarpWith("interfaces no-such-*", "fallthrough")))
	wantContains(t, logged.Take(), "[WARNING] plugin/ibarp: no IPoIB interface matches no-such-*", "`simulate`", "`interfaces none`")
	for _, q := range []string{"A node02", "TXT 10-0-0-2.ip", "TXT 0002c90300000021.guid", "TXT _path.node02"} {
		s.want(q, "SERVFAIL 14: no IPoIB interface")
	}
	got := fetch(t, ready+"/ready") // the page names the plugins that are not ready
	if got != "ibarp" {
		t.Errorf("want ibarp not to be ready, got %q", got)
	}

	for _, source := range []string{"interfaces none", "simulate"} {
		check(t, s.reload(block("ib.internal", "ready "+ready, ibarpWith(source))))
		got = fetch(t, ready+"/ready")
		if got != "OK" {
			t.Errorf("with %s, /ready gives %q", source, got)
		}
	}
}

func TestFailuresToStartNameTheLine(t *testing.T) {
	file := writeFile(t, "no known format")
	for option, want := range map[string][]string{
		"inventory " + file:           {"Corefile:4 - inventory: ", file},
		"control " + file + "/socket": {"Corefile:4 - control: ", file},
	} {
		s, err := tryStart(t, simulation(option))
		if err == nil || daemon.Current() != nil {
			t.Fatalf("started with %s", option)
		}
		wantContains(t, err.Error(), want...)
		s.stop()
	}
}

func TestInventoryIsWatched(t *testing.T) {
	file := writeFile(t, "10.0.0.7 gpu7")
	s := start(t, block("ib.internal", "root "+filepath.Dir(file), ibarpWith("interfaces none", "inventory "+filepath.Base(file))))
	s.want("A gpu7", "10.0.0.7")

	check(t, os.Rename(writeFile(t, "10.0.0.70 gpu7"), file))
	s.await("A gpu7", "10.0.0.70")

	check(t, os.Remove(file))
	eventually(t, "the inventory is stale", func() bool { return metrics(t)["inventory_stale"] == 1 })
	s.want("A gpu7", "10.0.0.70")
}
