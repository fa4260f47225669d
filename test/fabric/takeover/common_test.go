//go:build fabric

package takeover

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// awaitPairing waits until some of the host's ports have heard each other.
func awaitPairing(t testing.TB, h *rig.Host) {
	t.Helper()
	h.AwaitServing()
	rig.Eventually(t, func() error {
		if status := h.Run("ibarpctl", "status", "--json"); !strings.Contains(status, "stand_ins") {
			return errors.New(status)
		}
		return nil
	})
}

// A stateFolder is one host's, for all the servers of a test.
type stateFolder struct {
	t   *testing.T
	dir string
}

func newStateFolder(t *testing.T) stateFolder { return stateFolder{t, t.TempDir()} }

// option returns the Corefile's line.
func (s stateFolder) option() string { return "state " + s.dir }

// awaitFile waits until a server has saved a file.
func (s stateFolder) awaitFile(name string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		_, err := os.Stat(filepath.Join(s.dir, name))
		return err
	})
}

// doctor returns what `ibarpctl doctor` prints, whatever its status.
func doctor(h *rig.Host) string {
	command := h.Start("ibarpctl", "doctor")
	command.Wait()
	return command.Output()
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// addressesAndRoutes leaves out link-local routes, which wait for duplicate detection.
func addressesAndRoutes(h *rig.Host) string {
	return h.Run("sh", "-c", "ip -brief address; ip route show table all | grep -v fe80; ip rule")
}

func sysctls(h *rig.Host) string { return h.Run("sh", "-c", "grep -r . /proc/sys/net/ipv4/conf/ib*") }

// awaitSame waits until a reading of the host gives what it gave before.
func awaitSame(t *testing.T, h *rig.Host, read func(*rig.Host) string, before string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if now := read(h); now != before {
			return fmt.Errorf("%s had\n%s\nand has\n%s", h.Name, before, now)
		}
		return nil
	})
}

// awaitSysctl waits until an IPv4 sysctl, such as ib1/rp_filter, has a value.
func awaitSysctl(t *testing.T, h *rig.Host, name, want string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if got := h.Setting("net/ipv4/conf/" + name); got != want {
			return fmt.Errorf("%s is %s, want %s", name, got, want)
		}
		return nil
	})
}
