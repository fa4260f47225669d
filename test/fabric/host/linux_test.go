//go:build fabric

package host

import (
	"log/slog"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

func TestLinuxKeepsTheContract(t *testing.T) {
	for _, clause := range contract {
		t.Run(clause.name, func(t *testing.T) { clause.check(t, realWorld(t)) })
	}
}

func realWorld(t *testing.T) world {
	fabric, sm := rig.Start(t)
	hostA, hostB := fabric.RootHost(), fabric.Host("b")
	a := attach(t, hostA, "ib0", "ib1")
	b := attach(t, hostB)
	return world{
		a:         a.node,
		b:         b.node,
		rewatch:   func() *node { return watch(t, b.host, inside(hostB)) },
		addIP:     func(p netip.Prefix) { hostB.IP("addr add " + p.String() + " dev ib0") },
		removeIP:  func(p netip.Prefix) { hostB.IP("addr del " + p.String() + " dev ib0") },
		pull:      hostB.Ports[0].Pull,
		plug:      hostB.Ports[0].Plug,
		restartSM: func(lid hw.LID) { sm.MoveLIDs(map[rig.Port]int{hostB.Ports[0]: int(lid)}) },
		silenceSA: func(silent bool) {
			if silent {
				sm.Pause()
			} else {
				sm.Resume()
			}
		},
		hardenSA:  fabric.HardenSA,
		switchLID: func() hw.LID { return findSwitch(t, hostA) },
	}
}

// findSwitch returns the LID of the switch at the other end of the host's first cable.
func findSwitch(t *testing.T, h *rig.Host) hw.LID {
	t.Helper()
	portInfo := h.Run("smpquery", "-C", h.Ports[0].Device(), "-P", "1", "-D", "portinfo", "0,1", "0")
	match := regexp.MustCompile(`(?m)^Lid:\.+(\d+)$`).FindStringSubmatch(portInfo)
	if match == nil {
		t.Fatalf("no LID in:\n%s", portInfo)
	}
	lid, err := hw.ParseLID(match[1])
	rig.Must(t, err)
	return lid
}

// A linuxNode is a node on one of the rig's hosts.
type linuxNode struct {
	*node
	host *linux.Host
	log  *logtest.Buffer
}

// attach opens and watches a host, with the interfaces that match the patterns.
func attach(t *testing.T, on *rig.Host, patterns ...string) linuxNode {
	t.Helper()
	return attachWithin(t, inside(on), patterns...)
}

func attachWithin(t *testing.T, within runner, patterns ...string) linuxNode {
	t.Helper()
	n := linuxNode{log: new(logtest.Buffer)}
	rig.Must(t, within(func() (err error) {
		n.host, err = linux.Open(linux.Config{Patterns: patterns, Log: slog.New(slog.NewTextHandler(n.log, nil))})
		return err
	}))
	t.Cleanup(func() {
		rig.Must(t, n.host.Close())
		if t.Failed() {
			t.Logf("log:\n%s", n.log)
		}
	})
	n.node = watch(t, n.host, within)
	return n
}

// inside runs a function in a host's network namespace, on a thread that ends with it.
//
// That is enough for a linux.Host, which looks for interfaces and opens its sockets only on the
// goroutines of Open and Watch. It uses rdma_cm from others, so only the root host sees SM restarts.
func inside(h *rig.Host) runner {
	return func(do func() error) error {
		namespace, err := os.Open("/run/netns/" + h.Name)
		if err != nil {
			return err
		}
		defer namespace.Close()
		done := make(chan error)
		go func() {
			runtime.LockOSThread()
			err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
			if err == nil {
				err = do()
			}
			done <- err
		}()
		return <-done
	}
}

// The main thread cannot end, so this keeps inside from running on it.
func init() { runtime.LockOSThread() }

// saysOnce requires that the log comes to hold a text, and does not repeat it.
func (n linuxNode) saysOnce(text string) {
	n.t.Helper()
	once := func() error {
		return unless(n.log.Count(text) == 1, "the log does not say %q once", text)
	}
	rig.Eventually(n.t, once)
	rig.Throughout(n.t, 2*quiet, once)
}
