//go:build nss

package test

import (
	"log"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// builds is the folder where nss/test/run has built the module, the tools and the server.
var builds = os.Getenv("IBARP_NSS_BUILDS")

const insideVariable = "IBARP_NSS_TEST_INSIDE"

// TestMain starts the test program again in new namespaces. There the tests have their
// own /etc, /run, /dev/log and loopback, and cannot disturb the host's resolver.
func TestMain(m *testing.M) {
	if builds == "" {
		log.Fatal("use nss/test/run")
	}
	isInside := os.Getenv(insideVariable) != "" && os.Getpid() == 1
	if !isInside {
		if err := rerunInNamespaces(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if err := isolate(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func rerunInNamespaces() error {
	// The sanitizers of Debian 12 can crash under a newer kernel's address randomization.
	noRandomization := []string{"setarch", "-R"}
	unshare := []string{"unshare", "--map-root-user", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"}
	command := slices.Concat(noRandomization, unshare, os.Args)

	inside := exec.Command(command[0], command[1:]...)
	inside.Env = append(os.Environ(), insideVariable+"=1")
	inside.Stdout = os.Stdout
	inside.Stderr = os.Stderr
	return inside.Run()
}

func isolate() error {
	for _, folder := range []string{"/etc", "/run", "/dev"} {
		if err := syscall.Mount("own", folder, "tmpfs", 0, ""); err != nil {
			return err
		}
	}
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}
	return netlink.LinkSetUp(loopback)
}
