package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A Host is a network namespace with one HCA's two IPoIB interfaces, or a container on such a host.
// Its Client asks its daemon, and that Client's Namespace runs its programs.
type Host struct {
	Client
	Ports [2]Port
	// IB holds ib0 and ib1. Host a has 10.0.0.1 and 10.0.1.1, b 10.0.0.2 and 10.0.1.2, and so on.
	IB [2]*Interface

	f *Fabric
	// program is the executable of the host's daemon, and node is the name that the daemon advertises.
	program, node string
}

func (f *Fabric) newHost(namespace Namespace) *Host {
	h := &Host{
		Client:  Client{Namespace: namespace, DNS: "127.0.0.1:53", metricsAddress: "127.0.0.1:9153"},
		f:       f,
		program: "coredns",
	}
	h.setNodeName(namespace.Name)
	return h
}

func (h *Host) setNodeName(name string) {
	h.node = name
	h.controlSocket = filepath.Join(h.f.dir, name+".sock")
}

// Host makes host "a", "b", "c" or "d", with arp_ignore=1, and waits until its links are up.
func (f *Fabric) Host(name string) *Host {
	f.t.Helper()
	h := f.newHost(newNamespace(f.t, name))
	h.attachHCA(int(name[0] - 'a'))
	return h
}

// RootHost makes host "a" in the root namespace. Only that namespace gets the kernel's
// path queries. The interfaces of unused HCAs are there too, and are down.
func (f *Fabric) RootHost() *Host {
	f.t.Helper()
	h := f.newHost(rootNamespace(f.t, "a"))
	h.attachHCA(0)
	// Other hosts' interfaces lose their addresses as they leave the namespace. These do not leave.
	h.t.Cleanup(func() { h.IP("addr flush dev ib0", "addr flush dev ib1") })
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
	portsOfCAndD := f.Ports()[h.Ports[1].index()+1 : 2*managerHCA]
	for _, port := range portsOfCAndD {
		link := &Interface{Name: fmt.Sprint("ib", len(links)), Port: port, host: h}
		ip(h.t, nil, link.takeCommand())
		h.t.Cleanup(func() { h.IP(link.returnCommands()...) })
		h.IP("link set " + link.Name + " up")
		links = append(links, link)
	}
	for _, link := range links {
		link.AwaitCarrier()
	}
	return h, links
}

// hideOtherHosts is a script that takes a host name, a device of verbs and a command.
// The command sees that host name, and no other adapter.
const hideOtherHosts = `
echo "$0" >/proc/sys/kernel/hostname
cd /dev/infiniband # the shell keeps the real folder, which the next line covers
mount -t tmpfs own /dev/infiniband
cp -a rdma_cm "$1" /dev/infiniband
cd /tmp
shift
exec "$@"
`

// Alone returns the same host for a subtest. Its programs have the host's name and see only
// the host's adapter. A program that picks a device for itself needs that.
func (h *Host) Alone(t testing.TB) *Host {
	alone := *h
	alone.t = t
	alone.wrapper = []string{"unshare", "--uts", "sh", "-ec", hideOtherHosts, h.Name, fmt.Sprint("uverbs", h.Ports[0].hca)}
	return &alone
}

// Container makes a namespace whose ib0 is a child of the host's ib0, with this address.
func (h *Host) Container(name, prefix string) *Host {
	h.t.Helper()
	c := h.f.newHost(newNamespace(h.f.t, name))
	c.Ports = h.Ports
	h.IP("link add link ib0 name child type ipoib", "link set child netns "+name+" name ib0")
	h.t.Cleanup(func() { c.IP("link delete ib0") })
	c.IB[0] = c.Configure("ib0", h.Ports[0], prefix)
	return c
}

// attachHCA gives the host an HCA's ports and interfaces, until the test ends.
func (h *Host) attachHCA(hca int) {
	h.t.Helper()
	var undo []string
	for i := range h.Ports {
		h.Ports[i] = Port{h.t, hca, i + 1}
		h.IB[i] = &Interface{
			Name: fmt.Sprint("ib", i),
			IP:   fmt.Sprintf("10.0.%d.%d", i, hca+1),
			Port: h.Ports[i],
			host: h,
		}
		undo = append(undo, h.IB[i].returnCommands()...)
	}
	h.t.Cleanup(func() { h.IP(undo...) })
	h.takeInterfaces()
}

// takeCommand returns the command of ip(8) that moves the interface from the root namespace to its host.
func (i *Interface) takeCommand() string {
	return "link set " + i.Port.freeInterface() + " netns " + i.host.Name + " name " + i.Name
}

// returnCommands returns the commands of ip(8) that move the interface back to the root namespace.
func (i *Interface) returnCommands() []string {
	return []string{
		"link set " + i.Name + " down",
		fmt.Sprintf("link set %s netns 1 name ib%d", i.Name, i.Port.index()),
	}
}

// takeInterfaces moves the HCA's interfaces from the root namespace to the host, and brings them up.
func (h *Host) takeInterfaces() {
	h.t.Helper()
	var take, configure []string
	for _, link := range h.IB {
		take = append(take, link.takeCommand())
		configure = append(configure, "addr add "+link.IP+"/24 dev "+link.Name, "link set "+link.Name+" up")
	}
	ip(h.t, nil, take...)
	h.IP(configure...)
	for _, link := range h.IB {
		link.AwaitCarrier()
	}
}

// RemoveHCA takes the host's adapter out. Its interfaces and device files go with it.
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

// Describe sets the node description of the host's HCA, as rdma-ndd does at boot.
func (h *Host) Describe(description string) {
	h.t.Helper()
	writeFile(h.t, "/sys/class/infiniband/"+h.Ports[0].Device()+"/node_desc", description)
}
