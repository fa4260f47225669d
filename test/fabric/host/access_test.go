//go:build fabric

package host

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// unprivileged is like inside, but the thread has no capabilities and no access to root's files.
func unprivileged(h *rig.Host) runner {
	const nobody = 65534
	return func(do func() error) error {
		return inside(h)(func() error {
			if err := unix.Setfsuid(nobody); err != nil {
				return err
			}
			header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
			var none [2]unix.CapUserData
			if err := unix.Capset(&header, &none[0]); err != nil {
				return err
			}
			return do()
		})
	}
}

func TestRefusalsSayWhatToGrant(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.RootHost()
	for advice, try := range map[string]func() error{
		"AmbientCapabilities=CAP_NET_RAW": func() error {
			_, err := linux.Open(linux.Config{})
			return err
		},
		"AmbientCapabilities=CAP_NET_ADMIN": func() error {
			_, err := linux.ListenKernelPaths(nil)
			return err
		},
		"udev rule": func() error { return linux.CheckSAAccess(hw.PortID{Device: "sim0", Number: 1}) },
	} {
		err := unprivileged(host)(try)
		if !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), advice) {
			t.Errorf("want a refusal with %q, got %v", advice, err)
		}
	}

	waiting := attachWithin(t, unprivileged(host), "late*")
	host.IP("link add link ib0 name late0 type ipoib")
	t.Cleanup(func() { host.IP("link delete late0") })
	waiting.saysOnce("AmbientCapabilities=CAP_NET_RAW")
	waiting.awaitNames()
}

func TestWithoutUMAD(t *testing.T) {
	fabric, _ := rig.Start(t)
	host := fabric.Host("a")
	move := func(from, to string) {
		for _, port := range host.Ports {
			rig.Must(t, os.Rename(port.Umad()+from, port.Umad()+to))
		}
	}
	move("", ".hidden")
	restore := sync.OnceFunc(func() { move(".hidden", "") })
	t.Cleanup(restore)
	a := attach(t, host)
	a0, a1 := a.up("ib0"), a.up("ib1")
	_, err := a.QueryPath(t.Context(), between(a0, a1))
	if !errors.Is(err, hw.ErrNoSAAccess) {
		t.Errorf("QueryPath: %v", err)
	}
	for _, port := range []hw.PortID{a0.Port.ID, a1.Port.ID} {
		a.saysOnce(`legacy hosts" port=` + port.String())
	}
	if n := a.log.Count("level=WARN"); n != len(host.Ports) {
		t.Errorf("%d warnings", n)
	}
	restore()
	carryAll(a.node, a0, a.node, a1, "no SA needed")
	a.awaitPath(a0, a1)
}

func TestStandbySMTakesOver(t *testing.T) {
	fabric, master := rig.Start(t)
	standby := fabric.Manager(2)
	standby.StartStandby()
	host := fabric.Host("a")
	a := attach(t, host)
	a0, a1 := a.up("ib0"), a.up("ib1")
	path := a.awaitPath(a0, a1)
	want := host.SAQuery(host.Ports[0], host.Ports[1].GID(), "0xffff")
	if path.Rate.String() != want["rate"] || path.SLID.String() != want["slid"] || path.DLID.String() != want["dlid"] {
		t.Errorf("the path is %+v, but saquery says %v", path, want)
	}

	master.Kill()
	standby.AwaitSubnetUp()
	a.awaitPath(a0, a1)
	a.awaitInterface("ib0", func(i *hw.Interface) bool { return i.Port.SMLID.String() == standby.Port().LID() })
	if alone, err := linux.QueryPath(t.Context(), between(a0, a1)); err != nil || alone != path {
		t.Errorf("with no Host, the path is %+v, %v", alone, err)
	}
}
