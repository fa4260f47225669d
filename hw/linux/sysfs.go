package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	devicesDir = "sys/class/infiniband"
	umadsDir   = "sys/class/infiniband_mad"
	ipv4Dir    = "proc/sys/net/ipv4/conf"
)

// A tree is a machine's root folder, from which /sys and /proc are read. Tests make up their own.
type tree struct{ fs.FS }

func machineTree() tree { return tree{os.DirFS("/")} }

func portDir(id hw.PortID) string {
	return path.Join(devicesDir, id.Device, "ports", strconv.Itoa(int(id.Number)))
}

// text returns the contents of a one-line file, or "" if it cannot be read.
func (t tree) text(elem ...string) string {
	b, err := fs.ReadFile(t, path.Join(elem...))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(b))
}

// readNumber reads the number that starts a file, as in "0x1a" or "4: ACTIVE".
func readNumber[T ~uint8 | ~uint16](t tree, elem ...string) (T, error) {
	name := path.Join(elem...)
	b, err := fs.ReadFile(t, name)
	if err != nil {
		return 0, err
	}
	digits, _, _ := strings.Cut(strings.TrimSpace(string(b)), ":")
	n, err := strconv.ParseUint(digits, 0, 16)
	fitsType := uint64(T(n)) == n
	if err != nil || !fitsType {
		return 0, fmt.Errorf("/%s holds %q, not a number in range", name, digits)
	}
	return T(n), nil
}

// names lists a folder. A folder is missing if its driver is not loaded, and then counts as empty.
func (t tree) names(elem ...string) []string {
	entries, _ := fs.ReadDir(t, path.Join(elem...))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// portIDs lists the InfiniBand ports, leaving out those of RoCE and iWARP devices.
func (t tree) portIDs() []hw.PortID {
	var ids []hw.PortID
	for _, device := range t.names(devicesDir) {
		for _, name := range t.names(devicesDir, device, "ports") {
			n, err := strconv.ParseUint(name, 10, 8)
			id := hw.PortID{Device: device, Number: uint8(n)}
			if err == nil && t.text(portDir(id), "link_layer") == "InfiniBand" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// port reads the state of a port. With an error, it still returns the ID, and whether the port is virtual.
func (t tree) port(id hw.PortID) (hw.Port, error) {
	dir := portDir(id)
	state, errState := readNumber[hw.PortState](t, dir, "state")
	lid, errLID := readNumber[hw.LID](t, dir, "lid")
	lmc, errLMC := readNumber[uint8](t, dir, "lid_mask_count")
	smLID, errSM := readNumber[hw.LID](t, dir, "sm_lid")
	if err := errors.Join(errState, errLID, errLMC, errSM); err != nil {
		return hw.Port{ID: id, Virtual: t.isVirtual(id.Device)}, fmt.Errorf("port %v: %w", id, err)
	}
	// A port with no link has no rate to read.
	gbps, _, _ := strings.Cut(t.text(dir, "rate"), " ")
	rate, _ := hw.ParseRate(gbps)
	// ACTIVE_DEFER, the state after ACTIVE, is that of an active port during a short link error.
	state = min(state, hw.PortActive)
	port := hw.Port{ID: id, State: state, LID: lid, LMC: lmc, Rate: rate, SMLID: smLID, Virtual: t.isVirtual(id.Device)}
	port.LinkDowns = t.linkDowns(id)
	return port, nil
}

// linkDowns returns zero for a port that has no such counter, as a virtual function's has none.
func (t tree) linkDowns(id hw.PortID) uint16 {
	count, _ := readNumber[uint16](t, portDir(id), "counters", "link_downed")
	return count
}

// linkIsUnchanged reports whether a port still has the state of an earlier reading, and has not been down since.
// It costs the adapter a third of what a whole reading does.
func (t tree) linkIsUnchanged(before hw.Port) bool {
	state, err := readNumber[hw.PortState](t, portDir(before.ID), "state")
	return err == nil && min(state, hw.PortActive) == before.State && t.linkDowns(before.ID) == before.LinkDowns
}

// portGID reads a port's own GID. The kernel has it cached, so the adapter is not asked.
func (t tree) portGID(id hw.PortID) (hw.GID, error) {
	gid, err := hw.ParseGID(t.text(portDir(id), "gids", "0"))
	if err != nil {
		return hw.GID{}, fmt.Errorf("port %v: %w", id, err)
	}
	return gid, nil
}

const mellanoxVendorID = "0x15b3"

// mellanoxVirtualIDs are the PCI device IDs that the mlx4 and mlx5 drivers take for virtual functions.
var mellanoxVirtualIDs = []string{"0x1002", "0x1004", "0x1012", "0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e", "0xa2d3"}

// isVirtual reports whether a device is a virtual function.
func (t tree) isVirtual(device string) bool {
	pciDir := path.Join(devicesDir, device, "device")
	if _, err := fs.Stat(t, path.Join(pciDir, "physfn")); err == nil {
		return true
	}
	// In a virtual machine there is no link to the physical function.
	return t.text(pciDir, "vendor") == mellanoxVendorID && slices.Contains(mellanoxVirtualIDs, t.text(pciDir, "device"))
}

// findPort finds the port that has a GUID. Unlike an interface's dev_port, this
// works for bonds, for children, in any network namespace and on old kernels.
func (t tree) findPort(guid hw.GUID) (hw.PortID, bool) {
	if guid == 0 {
		return hw.PortID{}, false
	}
	holds := func(id hw.PortID, slot string) bool {
		gid, err := hw.ParseGID(t.text(portDir(id), "gids", slot))
		return err == nil && gid.GUID() == guid
	}
	ids := t.portIDs()
	for _, id := range ids {
		if holds(id, "0") {
			return id, true
		}
	}
	// Only an alias GUID is in a later slot. The tables are long, so they are searched last.
	for _, id := range ids {
		for _, slot := range t.names(portDir(id), "gids") {
			if holds(id, slot) {
				return id, true
			}
		}
	}
	return hw.PortID{}, false
}

// pkeyIndex finds a partition in a port's table, as a full or a limited member.
func (t tree) pkeyIndex(id hw.PortID, partition hw.PKey) (uint16, bool) {
	for i := uint16(0); ; i++ {
		pkey, err := readNumber[hw.PKey](t, portDir(id), "pkeys", strconv.Itoa(int(i)))
		if err != nil {
			return 0, false
		}
		if pkey.Partition() == partition.Partition() {
			return i, true
		}
	}
}

// umadName returns the name of a port's device under /dev/infiniband.
func (t tree) umadName(id hw.PortID) (string, bool) {
	for _, name := range t.names(umadsDir) {
		if !strings.HasPrefix(name, "umad") {
			continue
		}
		device := t.text(umadsDir, name, "ibdev")
		port := t.text(umadsDir, name, "port")
		if device == id.Device && port == strconv.Itoa(int(id.Number)) {
			return name, true
		}
	}
	return "", false
}
