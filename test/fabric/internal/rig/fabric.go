package rig

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const (
	parameters = "/sys/module/simhca/parameters/"
	hcaCount   = 5
	// The subnet managers have an HCA of their own, so that a test can pull any host's cable.
	managerHCA = hcaCount - 1
)

// A Fabric is the rig's adapters and switches, for the length of one test.
type Fabric struct {
	t   testing.TB
	dir string
}

// New resets every port and cables it to the first switch. No subnet manager runs yet.
func New(t testing.TB) *Fabric {
	t.Helper()
	if _, err := os.Stat(parameters); err != nil {
		t.Fatalf("not inside the rig; use test/fabric/run: %v", err)
	}
	dir, err := os.MkdirTemp("", "rig") //nolint:usetesting // t.TempDir is closed to other users, and too long for a socket
	Must(t, err)
	Must(t, os.Chmod(dir, 0o777))
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })

	f := &Fabric{t: t, dir: dir}
	f.BlockMulticast(false)
	for _, port := range f.Ports() {
		port.Plug()
		writeFile(t, parameters+"clear_counters", fmt.Sprint(port.hca, port.Number))
	}
	return f
}

// Start resets the fabric as New does, starts a subnet manager, and waits until the subnet is up.
func Start(t testing.TB) (*Fabric, *Manager) {
	t.Helper()
	f := New(t)
	sm := f.Manager(1)
	sm.Start()
	return f, sm
}

// File writes a file that lasts as long as the test, and returns its path.
func (f *Fabric) File(name, content string) string {
	f.t.Helper()
	path := filepath.Join(f.dir, name)
	writeFile(f.t, path, content)
	return path
}

// BlockMulticast makes the switches drop every group but IPoIB's broadcast group.
func (f *Fabric) BlockMulticast(block bool) {
	setting := "N"
	if block {
		setting = "Y"
	}
	writeFile(f.t, parameters+"broadcast_only", setting)
}

// HardenSA makes the fabric drop queries for NodeRecords until the test ends. OpenSM
// then looks like an SA that answers only queries for paths.
func (f *Fabric) HardenSA() {
	writeFile(f.t, parameters+"drop_node_queries", "Y")
	f.t.Cleanup(func() { writeFile(f.t, parameters+"drop_node_queries", "N") })
}

// SendTraps makes the switches tell the SM at once when a link changes, until the test ends.
// OpenSM ignores a switch that has sent ten traps in quick succession, so they are off by default.
func (f *Fabric) SendTraps() {
	writeFile(f.t, parameters+"traps", "Y")
	f.t.Cleanup(func() { writeFile(f.t, parameters+"traps", "N") })
}

// Ports returns every HCA's ports.
func (f *Fabric) Ports() []Port {
	var ports []Port
	for hca := range hcaCount {
		ports = append(ports, Port{f.t, hca, 1}, Port{f.t, hca, 2})
	}
	return ports
}

// A Port is one of an HCA's two ports.
type Port struct {
	t   testing.TB
	hca int
	// Number is 1 or 2.
	Number int
}

// Device returns the HCA's name.
func (p Port) Device() string { return fmt.Sprintf("sim%d", p.hca) }

// Pull pulls the port's cable.
func (p Port) Pull() { p.PlugInto(0) }

// Plug cables the port to the first switch.
func (p Port) Plug() { p.PlugInto(1) }

// PlugInto cables the port to switch 1 or 2.
func (p Port) PlugInto(switchNumber int) {
	writeFile(p.t, parameters+"cable", fmt.Sprint(p.hca, p.Number, switchNumber))
}

// Reregister has the port leave its groups and join them again, as a new SM asks ports to do.
func (p Port) Reregister() { writeFile(p.t, parameters+"reregister", fmt.Sprint(p.hca, p.Number)) }

// RequireGRH has the port refuse to address a packet that has no GRH, as some virtual functions do,
// until the test ends. OpenSM's paths call for none, so IPoIB can then reach no new peer by unicast.
func (p Port) RequireGRH() { p.switchOn("require_grh") }

// Queries returns how often anyone has asked the driver for the port's attributes.
// The methods here that read sysfs, such as LID, add to the count.
func (p Port) Queries() int { return p.counter("queries") }

// ConnectedBytes returns how much reliable connections have carried through the port, either way.
// IPoIB adds to it only in connected mode.
func (p Port) ConnectedBytes() int { return p.counter("connected_bytes") }

func (p Port) counter(parameter string) int {
	p.t.Helper()
	counts := strings.Fields(readFile(p.t, parameters+parameter))
	count, err := strconv.Atoi(counts[p.index()])
	Must(p.t, err)
	return count
}

// HangQueries makes queries of the port's attributes wait, as on hung firmware, until release is
// called or the test ends. Queries counts each of them as it starts to wait.
func (p Port) HangQueries() (release func()) { return p.switchOn("hang_queries") }

// switchOn sets one of simhca's parameters for the port, until off is called or the test ends.
func (p Port) switchOn(parameter string) (off func()) {
	p.t.Helper()
	writeFile(p.t, parameters+parameter, fmt.Sprint(p.hca, p.Number, 1))
	off = func() {
		err := os.WriteFile(parameters+parameter, fmt.Append(nil, p.hca, p.Number, 0), 0)
		if !errors.Is(err, syscall.ENODEV) { // removing the HCA switches it off too
			Must(p.t, err)
		}
	}
	p.t.Cleanup(off)
	return off
}

// Sysfs reads one of the port's files.
func (p Port) Sysfs(name string) string {
	return readFile(p.t, fmt.Sprintf("/sys/class/infiniband/%s/ports/%d/%s", p.Device(), p.Number, name))
}

// LID returns the port's LID in decimal.
func (p Port) LID() string { return decimal(p.t, p.Sysfs("lid")) }

// GID returns the port's GID in the shortest form of an IPv6 address.
func (p Port) GID() string { return p.gid().String() }

// GUID returns the port's GUID in 16 hexadecimal digits.
func (p Port) GUID() string { return fmt.Sprintf("%x", p.gid().AsSlice()[8:]) }

func (p Port) gid() netip.Addr { return netip.MustParseAddr(p.Sysfs("gids/0")) }

// Umad returns the path of the port's management device.
func (p Port) Umad() string { return fmt.Sprintf("/dev/infiniband/umad%d", p.index()) }

// freeInterface returns the name of the port's interface while it is in the root namespace.
func (p Port) freeInterface() string {
	p.t.Helper()
	folders, err := filepath.Glob("/sys/class/infiniband/" + p.Device() + "/device/net/*")
	Must(p.t, err)
	for _, folder := range folders {
		if readFile(p.t, folder+"/dev_port") == strconv.Itoa(p.Number-1) {
			return filepath.Base(folder)
		}
	}
	p.t.Fatalf("port %d of %s belongs to a host already", p.Number, p.Device())
	return ""
}

// index counts ports across HCAs, as the kernel does in the names of their devices.
func (p Port) index() int { return 2*p.hca + p.Number - 1 }

func decimal(t testing.TB, number string) string {
	t.Helper()
	n, err := strconv.ParseUint(number, 0, 64)
	Must(t, err)
	return strconv.FormatUint(n, 10)
}
