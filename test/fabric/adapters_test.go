//go:build fabric

package fabric

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// unused checks what `modprobe -r` does. Really unloading would renumber the devices under later tests.
func unused(module string) func() error {
	return func() error {
		users, err := os.ReadFile("/sys/module/" + module + "/refcnt")
		if n := strings.TrimSpace(string(users)); err == nil && n != "0" {
			return fmt.Errorf("%s has %s users", module, n)
		}
		return err
	}
}

func TestDriversCanBeUnloadedUnderAServer(t *testing.T) {
	f, sm := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Serve()
	rig.Eventually(t, func() error {
		if unused("rdma_ucm")() == nil {
			return errors.New("the server does not listen for SM restarts")
		}
		return nil
	})
	// A script that reloads the drivers takes the interfaces away first.
	a.RemoveHCA()
	rig.Eventually(t, unused("rdma_ucm"))
	a.AddHCA()

	a.AwaitTXT(pathTo(b.IB[0].Target()), b.IB[0].Path())
	sm.Kill() // it has a umad device open too
	rig.Eventually(t, unused("ib_umad"))
}

func TestAnIdleServerLeavesItsAdapterAlone(t *testing.T) {
	const (
		idle = 10 * time.Second
		// One reading of five attributes may fall into that time, and another if the machine stalls.
		limit = 2 * 5
	)
	f, sm := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Serve()
	a.AwaitTXT(pathTo(b.IB[0].Target()), b.IB[0].Path())
	sm.Pause()
	defer sm.Resume()

	before := a.Ports[0].Queries()
	rig.Throughout(t, idle, func() error {
		if n := a.Ports[0].Queries() - before; n > limit {
			return fmt.Errorf("the port has been queried %d times", n)
		}
		return nil
	})
	t.Logf("%d queries in %v", a.Ports[0].Queries()-before, idle)
}

func TestAHungPortDoesNotHideAnothersLoss(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Serve()
	daemon := b.Serve()
	a.AwaitTXT(b.Target(), b.Records("aware")...)
	both, first := b.Records("aware"), b.IB[0].Record("aware")

	release := b.Ports[0].HangQueries()
	before := b.Ports[0].Queries()
	b.IP("link add link ib0 name spare type ipoib") // has the server read the port
	t.Cleanup(func() { b.IP("link delete spare") })
	rig.Eventually(t, func() error {
		if b.Ports[0].Queries() == before {
			return fmt.Errorf("nobody waits for %s", b.Ports[0].Device())
		}
		return nil
	})

	// A peer would find the loss by itself, so it is the server's own answer that shows its news.
	b.Ports[1].Pull()
	b.AwaitTXT(b.Target(), first)
	a.AwaitTXT(b.Target(), first)
	daemon.AwaitOutput("cannot read a port")
	release()
	b.Ports[1].Plug()
	a.AwaitTXT(b.Target(), both...)
}

func TestPathsFromAPortThatRequiresAGRH(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	a.Ports[0].RequireGRH()
	a.Serve()
	b.Serve()
	a.AwaitTXT(pathTo(b.Target()), b.IB[0].Path(), b.IB[1].Path())
}

func TestPackagedUnitFollowsTheHostName(t *testing.T) {
	f, _ := rig.Start(t)
	a, b := f.Host("a"), f.Host("b")
	b.Serve()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", startUnit(t, a, readPackageFile(t, "Corefile"), "")))
	rig.Must(t, err)
	systemd := string(regexp.MustCompile(`PPid:\s*(\d+)`).FindSubmatch(status)[1])
	b.AwaitTXT(a.Target(), a.Records("aware")...)

	a.Run("nsenter", "--target", systemd, "--uts", "hostname", "localhost")
	rig.Eventually(t, b.Answers(a.Target(), dns.RcodeNameError))
	a.Run("nsenter", "--target", systemd, "--uts", "hostname", "leased.cluster.example")
	b.AwaitTXT("leased."+rig.Zone, a.Records("aware")...)
}
