package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// A Host is a network namespace with one HCA's two IPoIB interfaces, or a container on such a host.
type Host struct {
	Name  string
	Ports [2]Port
	// IB holds ib0 and ib1. Host a has 10.0.0.1 and 10.0.1.1, b 10.0.0.2 and 10.0.1.2, and so on.
	IB [2]*Interface
	// DNS is where its daemon listens. At first it is where the host's libc asks.
	DNS string

	t         testing.TB
	f         *Fabric
	namespace netns.NsHandle
	wrapper   []string // starts each of its programs
	// These are its daemon's.
	program, node, metricsAddress string
}

// Host makes host "a", "b", "c" or "d", with arp_ignore=1, and waits until its links are up.
func (f *Fabric) Host(name string) *Host {
	f.t.Helper()
	h := f.namespace(name, "add "+name)
	h.attach(int(name[0] - 'a'))
	return h
}

// RootHost makes host "a" of the root namespace, which alone gets the kernel's
// path queries. The interfaces of unused HCAs are there too, and are down.
func (f *Fabric) RootHost() *Host {
	f.t.Helper()
	h := f.namespace("a", "attach a 1")
	h.attach(0)
	h.t.Cleanup(func() { h.IP("addr flush dev ib0", "addr flush dev ib1") }) // only a move would drop them
	return h
}

// WideHost makes host "b" with the HCAs of c and d too, and returns it with its six
// interfaces. As on a host with a port for each GPU, only ib0 has an IP.
func (f *Fabric) WideHost() (*Host, []*Interface) {
	f.t.Helper()
	h := f.Host("b")
	h.IP("addr flush dev ib1")
	h.IB[1].IP = ""
	links := slices.Clone(h.IB[:])
	for _, port := range f.Ports()[h.Ports[1].index()+1 : 2*managerHCA] {
		link := &Interface{Name: fmt.Sprint("ib", len(links)), Port: port, host: h}
		ip(h.t, nil, "link set "+port.freeInterface()+" netns "+h.Name+" name "+link.Name)
		h.t.Cleanup(func() { h.IP(link.giveBack()...) })
		h.IP("link set " + link.Name + " up")
		links = append(links, link)
	}
	for _, link := range links {
		link.AwaitCarrier()
	}
	return h, links
}

// Alone returns the same host for a subtest. Its programs have the host's name and see no
// adapter but its own, as those that choose a device for themselves need.
func (h *Host) Alone(t testing.TB) *Host {
	alone := *h
	alone.t = t
	alone.wrapper = []string{"unshare", "--uts", "sh", "-ec", fmt.Sprintf(
		`echo %s >/proc/sys/kernel/hostname; cd /dev/infiniband; mount -t tmpfs own /dev/infiniband
		cp -a rdma_cm uverbs%d /dev/infiniband; cd /tmp; exec "$@"`, h.Name, h.Ports[0].hca), "sh"}
	return &alone
}

// Container makes a namespace whose ib0 is a child of the host's, with this address.
func (h *Host) Container(name, prefix string) *Host {
	h.t.Helper()
	c := h.f.namespace(name, "add "+name)
	c.Ports = h.Ports
	h.IP("link add link ib0 name child type ipoib", "link set child netns "+name+" name ib0")
	h.t.Cleanup(func() { c.IP("link delete ib0") })
	c.IB[0] = c.Configure("ib0", h.Ports[0], prefix)
	return c
}

func (f *Fabric) namespace(name, how string) *Host {
	f.t.Helper()
	ip(f.t, nil, "netns "+how)
	namespace, err := netns.GetFromName(name)
	Must(f.t, err)
	f.t.Cleanup(func() {
		Must(f.t, namespace.Close())
		Must(f.t, netns.DeleteNamed(name))
	})
	h := &Host{Name: name, DNS: "127.0.0.1:53", t: f.t, f: f, namespace: namespace}
	h.program, h.node, h.metricsAddress = "coredns", name, "127.0.0.1:9153"
	h.Sysctl("net/ipv4/conf/all/arp_ignore", "1")
	Must(f.t, h.inside(func() error {
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
	}))
	return h
}

func (h *Host) attach(hca int) {
	h.t.Helper()
	var giveBack []string
	for i := range h.Ports {
		port := Port{h.t, hca, i + 1}
		link := &Interface{Name: fmt.Sprint("ib", i), IP: fmt.Sprintf("10.0.%d.%d", i, hca+1), Port: port, host: h}
		h.Ports[i], h.IB[i] = port, link
		giveBack = append(giveBack, link.giveBack()...)
	}
	h.t.Cleanup(func() { h.IP(giveBack...) })
	h.takeInterfaces()
}

// giveBack returns the commands that return an interface to the root namespace.
func (i *Interface) giveBack() []string {
	return []string{"link set " + i.Name + " down", fmt.Sprintf("link set %s netns 1 name ib%d", i.Name, i.Port.index())}
}

// takeInterfaces moves the HCA's interfaces from the root namespace to the host, and brings them up.
func (h *Host) takeInterfaces() {
	h.t.Helper()
	var take, configure []string
	for _, link := range h.IB {
		take = append(take, "link set "+link.Port.freeInterface()+" netns "+h.Name+" name "+link.Name)
		configure = append(configure, "addr add "+link.IP+"/24 dev "+link.Name, "link set "+link.Name+" up")
	}
	ip(h.t, nil, take...)
	h.IP(configure...)
	for _, link := range h.IB {
		link.AwaitCarrier()
	}
}

// RemoveHCA takes the host's adapter out, and its interfaces and device files with it.
func (h *Host) RemoveHCA() {
	h.t.Helper()
	writeFile(h.t, parameters+"present", fmt.Sprint(h.Ports[0].hca, 0))
	h.t.Cleanup(func() {
		if _, err := os.Stat("/sys/class/infiniband/" + h.Ports[0].Device()); err != nil {
			h.AddHCA()
		}
	})
}

// AddHCA puts the adapter back, and waits until its new interfaces are up.
func (h *Host) AddHCA() {
	h.t.Helper()
	writeFile(h.t, parameters+"present", fmt.Sprint(h.Ports[0].hca, 1))
	for _, port := range h.Ports {
		port.Plug()
	}
	h.takeInterfaces()
}

// IP runs commands of ip(8) on the host, and returns their output.
func (h *Host) IP(commands ...string) string {
	h.t.Helper()
	return ip(h.t, []string{"-netns", h.Name}, commands...)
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
func (h *Host) Sysctl(name, value string) {
	h.t.Helper()
	Must(h.t, h.inside(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) }))
}

// Start starts a program on the host. IBARP_SOCKET names the host's control socket.
func (h *Host) Start(command ...string) *Process {
	h.t.Helper()
	return h.start(command...).showOnFailure()
}

// Run runs a program on the host, requires that it succeeds, and returns its output.
func (h *Host) Run(command ...string) string {
	h.t.Helper()
	return h.start(command...).Succeed()
}

func (h *Host) start(command ...string) *Process {
	h.t.Helper()
	name := h.Name + ": " + strings.Join(command, " ")
	return start(h.t, name, []string{"IBARP_SOCKET=" + h.socket()}, slices.Concat([]string{"ip", "netns", "exec", h.Name}, h.wrapper, command)...)
}

func (h *Host) socket() string { return filepath.Join(h.f.dir, h.node+".sock") }

// inside calls do on a thread in the host's namespace. Sockets that it opens stay there.
func (h *Host) inside(do func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	if err := netns.Set(h.namespace); err != nil {
		return err
	}
	result := do()
	if err := netns.Set(home); err != nil {
		return err // the thread stays locked, so that no other goroutine gets it
	}
	runtime.UnlockOSThread()
	return result
}
