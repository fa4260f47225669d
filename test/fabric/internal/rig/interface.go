package rig

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// An Interface is an IPoIB interface of a host, or a bond of them.
type Interface struct {
	Name string
	IP   string
	Port Port

	host *Host
}

// Configure gives an interface an address, brings it up and waits for its carrier.
func (h *Host) Configure(name string, port Port, prefix string) *Interface {
	h.t.Helper()
	h.IP("addr add "+prefix+" dev "+name, "link set "+name+" up")
	i := &Interface{Name: name, IP: netip.MustParsePrefix(prefix).Addr().String(), Port: port, host: h}
	i.AwaitCarrier()
	return i
}

// Child makes a child of ib0 in a partition.
func (h *Host) Child(name, pkey, prefix string) *Interface {
	h.t.Helper()
	return h.ChildOf(h.IB[0], name, pkey, prefix)
}

// ChildOf makes a child of any interface in a partition.
func (h *Host) ChildOf(parent *Interface, name, pkey, prefix string) *Interface {
	h.t.Helper()
	h.IP("link add link " + parent.Name + " name " + name + " type ipoib pkey " + pkey)
	h.t.Cleanup(func() { h.start("ip", "link", "delete", name).Wait() }) // the test may have deleted it
	return h.Configure(name, parent.Port, prefix)
}

func (i *Interface) link() netlink.Link {
	var link netlink.Link
	Must(i.host.t, i.host.inside(func() (err error) {
		link, err = netlink.LinkByName(i.Name)
		return err
	}))
	return link
}

// HardwareAddr returns the interface's address as ip(8) spells it.
func (i *Interface) HardwareAddr() string { return i.link().Attrs().HardwareAddr.String() }

// HasCarrier reports whether the kernel says that the link works.
func (i *Interface) HasCarrier() bool {
	// IFF_RUNNING is also set on a new interface whose state is still unknown.
	const working = unix.IFF_RUNNING | unix.IFF_LOWER_UP
	return i.link().Attrs().RawFlags&working == working
}

// AwaitCarrier waits until the interface has joined its broadcast group.
func (i *Interface) AwaitCarrier() {
	i.host.t.Helper()
	Eventually(i.host.t, func() error {
		if !i.HasCarrier() {
			return fmt.Errorf("%s of %s has no carrier; its port is %s", i.Name, i.host.Name, i.Port.Sysfs("state"))
		}
		return nil
	})
}

// NextOutage returns two channels. The first gets the time at which the kernel next reports
// that the carrier is lost, and the second the time at which it is back.
func (i *Interface) NextOutage() (lost, back <-chan time.Time) {
	t := i.host.t
	t.Helper()
	updates := make(chan netlink.LinkUpdate)
	done := make(chan struct{})
	Must(t, netlink.LinkSubscribeAt(i.host.handle, updates, done))
	t.Cleanup(func() { close(done) })

	lostAt := make(chan time.Time, 1)
	backAt := make(chan time.Time, 1)
	go func() {
		var wasLost, cameBack bool
		for update := range updates {
			if update.Attrs().Name != i.Name {
				continue
			}
			carrier := update.Flags&unix.IFF_LOWER_UP != 0
			if !carrier && !wasLost {
				wasLost = true
				lostAt <- time.Now()
			}
			if carrier && wasLost && !cameBack {
				cameBack = true
				backAt <- time.Now()
			}
		}
	}()
	return lostAt, backAt
}

// Target returns the DNS name that asks for the interface's IP.
func (i *Interface) Target() string { return IPTarget(i.IP) }

// IPTarget returns the DNS name that asks for an IP.
func IPTarget(ip string) string {
	return strings.NewReplacer(".", "-", ":", "-").Replace(ip) + ".ip." + Zone
}

// Target returns the DNS name that asks for the host by name.
func (h *Host) Target() string { return h.node + "." + Zone }

// Record returns the fields of an address record as sysfs has them now, with this kind.
func (i *Interface) Record(kind string) Record {
	i.host.t.Helper()
	folder := "/sys/class/net/" + i.Name
	values := strings.Fields(i.host.Run("cat", folder+"/address", folder+"/broadcast"))
	address := strings.Split(values[0], ":")
	broadcast := strings.Split(values[1], ":")
	return Record{
		"v":    "ib1",
		"gid":  i.Port.GID(),
		"lid":  i.Port.LID(),
		"qpn":  "0x" + strings.Join(address[1:4], ""),
		"pkey": "0x" + strings.Join(broadcast[8:10], ""), // a bond has no pkey file
		"ip":   i.IP,
		"kind": kind,
	}
}

// Records returns the Record of ib0 and of ib1.
func (h *Host) Records(kind string) []Record {
	h.t.Helper()
	return []Record{h.IB[0].Record(kind), h.IB[1].Record(kind)}
}

// Path returns the fields of a path record that name the interface's port, as sysfs has them now.
func (i *Interface) Path() Record {
	return Record{"v": "ibpath1", "dgid": i.Port.GID(), "dlid": i.Port.LID(), "stale": Absent}
}

// Bond makes ib0 and ib1 an active-backup bond that prefers ib0, and takes their addresses away.
func (h *Host) Bond(prefix string) *Interface {
	h.t.Helper()
	commands := []string{"link add bond0 type bond mode active-backup miimon 100"}
	for _, link := range h.IB {
		commands = append(commands,
			"addr flush dev "+link.Name,
			"link set "+link.Name+" down",
			"link set "+link.Name+" master bond0")
	}
	h.IP(append(commands, "link set bond0 type bond primary ib0")...)
	h.t.Cleanup(func() { h.IP("link delete bond0") })
	return h.Configure("bond0", h.Ports[0], prefix)
}
