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

// A tree is a machine's root folder, for what /sys and /proc say.
type tree struct{ fs.FS }

func machineTree() tree { return tree{os.DirFS("/")} }

func portDir(id hw.PortID) string {
	return path.Join(devicesDir, id.Device, "ports", strconv.Itoa(int(id.Number)))
}

// text returns a file's line, or nothing if it cannot be read.
func (t tree) text(elem ...string) string {
	b, err := fs.ReadFile(t, path.Join(elem...))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(b))
}

// number reads the number that starts a file, as in "0x1a" or "4: ACTIVE".
func number[T ~uint8 | ~uint16](t tree, elem ...string) (T, error) {
	name := path.Join(elem...)
	b, err := fs.ReadFile(t, name)
	if err != nil {
		return 0, err
	}
	digits, _, _ := strings.Cut(strings.TrimSpace(string(b)), ":")
	n, err := strconv.ParseUint(digits, 0, 16)
	if err != nil || uint64(T(n)) != n {
		return 0, fmt.Errorf("/%s holds %q, not a number in range", name, digits)
	}
	return T(n), nil
}

// names lists a folder. A missing one is empty: its driver is not loaded.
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

func (t tree) port(id hw.PortID) (hw.Port, error) {
	dir := portDir(id)
	state, errState := number[hw.PortState](t, dir, "state")
	lid, errLID := number[hw.LID](t, dir, "lid")
	lmc, errLMC := number[uint8](t, dir, "lid_mask_count")
	smLID, errSM := number[hw.LID](t, dir, "sm_lid")
	if err := errors.Join(errState, errLID, errLMC, errSM); err != nil {
		return hw.Port{ID: id, Virtual: t.isVirtual(id.Device)}, fmt.Errorf("port %v: %w", id, err)
	}
	// A port with no link has no rate to read.
	gbps, _, _ := strings.Cut(t.text(dir, "rate"), " ")
	rate, _ := hw.ParseRate(gbps)
	// ACTIVE_DEFER, the state after ACTIVE, is an active port riding out a link error.
	return hw.Port{ID: id, State: min(state, hw.PortActive), LID: lid, LMC: lmc, Rate: rate, SMLID: smLID, Virtual: t.isVirtual(id.Device)}, nil
}

// portGID reads a port's own GID. The kernel has it cached, so the adapter is not asked.
func (t tree) portGID(id hw.PortID) (hw.GID, error) {
	gid, err := hw.ParseGID(t.text(portDir(id), "gids", "0"))
	if err != nil {
		return hw.GID{}, fmt.Errorf("port %v: %w", id, err)
	}
	return gid, nil
}

// isVirtual reports whether a device is a virtual function. A guest has no link to the
// physical one, and goes by the PCI IDs that the mlx4 and mlx5 drivers take for virtual.
func (t tree) isVirtual(device string) bool {
	if _, err := fs.Stat(t, path.Join(devicesDir, device, "device", "physfn")); err == nil {
		return true
	}
	const mellanox = "0x15b3"
	virtualIDs := []string{"0x1002", "0x1004", "0x1012", "0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e", "0xa2d3"}
	return t.text(devicesDir, device, "device", "vendor") == mellanox && slices.Contains(virtualIDs, t.text(devicesDir, device, "device", "device"))
}

// findPort finds the port that has a GUID. Unlike an interface's dev_port, this
// works for bonds, for children, in any network namespace and on old kernels.
func (t tree) findPort(among []hw.PortID, guid hw.GUID) (hw.PortID, bool) {
	if guid == 0 {
		return hw.PortID{}, false
	}
	holds := func(id hw.PortID, slot string) bool {
		gid, err := hw.ParseGID(t.text(portDir(id), "gids", slot))
		return err == nil && gid.GUID() == guid
	}
	for _, id := range among {
		if holds(id, "0") {
			return id, true
		}
	}
	// The tables are long, and only an alias GUID sits further down.
	for _, id := range among {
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
		pkey, err := number[hw.PKey](t, portDir(id), "pkeys", strconv.Itoa(int(i)))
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
		if strings.HasPrefix(name, "umad") && t.text(umadsDir, name, "ibdev") == id.Device &&
			t.text(umadsDir, name, "port") == strconv.Itoa(int(id.Number)) {
			return name, true
		}
	}
	return "", false
}
