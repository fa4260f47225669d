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

// unused returns a check that `modprobe -r` could unload a module. The tests do not really
// unload one, because that would renumber the devices for later tests.
func unused(module string) func() error {
	return func() error {
		users, err := os.ReadFile("/sys/module/" + module + "/refcnt")
		if err != nil {
			return err
		}
		if n := strings.TrimSpace(string(users)); n != "0" {
			return fmt.Errorf("%s has %s users", module, n)
		}
		return nil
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
	sm.Kill() // OpenSM has a umad device open too
	rig.Eventually(t, unused("ib_umad"))
}

func TestAnIdleServerLeavesItsAdapterAlone(t *testing.T) {
	const (
		idle = 10 * time.Second
		// The server may read the port's five attributes once in that time, or twice if the machine stalls.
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
	both := b.Records("aware")
	first := b.IB[0].Record("aware")

	release := b.Ports[0].HangQueries()
	before := b.Ports[0].Queries()
	b.IP("link add link ib0 name spare type ipoib") // a new interface makes the server read its port
	t.Cleanup(func() { b.IP("link delete spare") })
	rig.Eventually(t, func() error {
		if b.Ports[0].Queries() == before {
			return fmt.Errorf("nobody waits for %s", b.Ports[0].Device())
		}
		return nil
	})

	// Host a would find the loss by itself. So only b's own answer shows that b's server has seen it.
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
	pid := startUnit(t, a, readPackageFile(t, "Corefile"), "")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Must(t, err)
	parentPID := regexp.MustCompile(`PPid:\s*(\d+)`)
	systemd := parentPID.FindStringSubmatch(string(status))[1]
	b.AwaitTXT(a.Target(), a.Records("aware")...)

	a.Run("nsenter", "--target", systemd, "--uts", "hostname", "localhost")
	rig.Eventually(t, b.Answers(a.Target(), dns.RcodeNameError))
	a.Run("nsenter", "--target", systemd, "--uts", "hostname", "leased.cluster.example")
	b.AwaitTXT("leased."+rig.Zone, a.Records("aware")...)
}
