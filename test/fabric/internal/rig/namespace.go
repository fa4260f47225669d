package rig

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// A Namespace is the network namespace of a Host. It runs the host's programs and opens its sockets.
type Namespace struct {
	Name string

	t      testing.TB
	handle netns.NsHandle
	// wrapper is a command that starts each of the programs, or is empty.
	wrapper []string
	// controlSocket is what the programs find in IBARP_SOCKET.
	controlSocket string
}

// newNamespace makes a namespace that lasts as long as the test.
func newNamespace(t testing.TB, name string) Namespace {
	t.Helper()
	ip(t, nil, "netns add "+name)
	return openNamespace(t, name)
}

// rootNamespace gives the guest's own namespace a name, for as long as the test lasts.
func rootNamespace(t testing.TB, name string) Namespace {
	t.Helper()
	ip(t, nil, "netns attach "+name+" 1")
	return openNamespace(t, name)
}

func openNamespace(t testing.TB, name string) Namespace {
	t.Helper()
	handle, err := netns.GetFromName(name)
	Must(t, err)
	t.Cleanup(func() {
		Must(t, handle.Close())
		Must(t, netns.DeleteNamed(name))
	})

	n := Namespace{Name: name, t: t, handle: handle}
	n.Sysctl("net/ipv4/conf/all/arp_ignore", "1")
	Must(t, n.inside(func() error {
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
	}))
	return n
}

// IP runs commands of ip(8) on the host, and returns their output.
func (n *Namespace) IP(commands ...string) string {
	n.t.Helper()
	return ip(n.t, []string{"-netns", n.Name}, commands...)
}

func ip(t testing.TB, options []string, commands ...string) string {
	t.Helper()
	cmd := exec.Command("ip", append(options, "-batch", "-")...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("ip %q: %v: %s", commands, err, output)
	}
	return string(output)
}

// Sysctl writes a file below the host's /proc/sys.
func (n *Namespace) Sysctl(name, value string) {
	n.t.Helper()
	Must(n.t, n.inside(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) }))
}

// Setting reads a file below the host's /proc/sys.
func (n *Namespace) Setting(name string) string {
	n.t.Helper()
	var value []byte
	Must(n.t, n.inside(func() (err error) {
		value, err = os.ReadFile("/proc/sys/" + name)
		return err
	}))
	return strings.TrimSpace(string(value))
}

// Start starts a program on the host, and shows its output if the test fails.
// IBARP_SOCKET names the host's control socket.
func (n *Namespace) Start(command ...string) *Process {
	n.t.Helper()
	return n.start(command...).showOnFailure()
}

// Run runs a program on the host, requires that it succeeds, and returns its output.
func (n *Namespace) Run(command ...string) string {
	n.t.Helper()
	return n.start(command...).Succeed()
}

func (n *Namespace) start(command ...string) *Process {
	n.t.Helper()
	title := n.Name + ": " + strings.Join(command, " ")
	environment := []string{"IBARP_SOCKET=" + n.controlSocket}
	enter := []string{"ip", "netns", "exec", n.Name}
	return start(n.t, title, environment, slices.Concat(enter, n.wrapper, command)...)
}

// Socket returns the path of the host's control socket.
func (n *Namespace) Socket() string { return n.controlSocket }

func (n *Namespace) dial(network, address string) (net.Conn, error) {
	var conn net.Conn
	err := n.inside(func() (err error) {
		conn, err = net.Dial(network, address)
		return err
	})
	return conn, err
}

func (n *Namespace) listen(network, address string) net.Listener {
	n.t.Helper()
	var listener net.Listener
	Must(n.t, n.inside(func() (err error) {
		listener, err = net.Listen(network, address)
		return err
	}))
	return listener
}

// inside calls do on a thread in the namespace. A socket that do opens stays in the namespace.
func (n *Namespace) inside(do func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()

	err = netns.Set(n.handle)
	if err == nil {
		err = do()
	}

	if returnErr := netns.Set(home); returnErr != nil {
		// The thread stays locked, so that no other goroutine runs in the wrong namespace.
		return errors.Join(err, returnErr)
	}
	runtime.UnlockOSThread()
	return err
}
