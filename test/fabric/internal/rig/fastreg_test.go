//go:build fabric

package rig

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// NVMe over Fabrics registers a region for each transfer. Both of its ends work only in the root namespace.
func TestFastRegistrationCarriesNVMe(t *testing.T) {
	const size = 1 << 20
	f, _ := Start(t)
	h := f.RootHost()
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	source, store, back := f.File("source", string(data)), f.File("store", string(make([]byte, size))), f.File("back", "")

	h.Run("/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "-a", "configfs", "nvmet-rdma", "nvme-rdma")
	exportFile(t, store, h.IB[0].IP)
	disk := connectDisk(t, h.IB[0].IP)

	before := h.Ports[0].ConnectedBytes()
	h.Run("dd", "if="+source, "of="+disk, "bs=256k", "oflag=direct")
	h.Run("dd", "if="+disk, "of="+back, "bs=256k", "iflag=direct")
	for _, path := range []string{store, back} {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s is not what was written: %v", path, err)
		}
	}
	if moved := h.Ports[0].ConnectedBytes() - before; moved < 2*size {
		t.Errorf("the port carried only %d bytes", moved)
	}
}

func exportFile(t *testing.T, file, ip string) {
	t.Helper()
	configfs := t.TempDir()
	start(t, "mount", nil, "mount", "-t", "configfs", "none", configfs).Succeed()
	t.Cleanup(func() { start(t, "umount", nil, "umount", configfs).Succeed() })
	create := func(folder string, settings ...string) string {
		folder = filepath.Join(configfs, "nvmet", folder)
		Must(t, os.Mkdir(folder, 0o755))
		t.Cleanup(func() { Must(t, os.Remove(folder)) })
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			writeFile(t, filepath.Join(folder, name), value)
		}
		return folder
	}
	subsystem := create("subsystems/rig", "attr_allow_any_host=1")
	create("subsystems/rig/namespaces/1", "device_path="+file, "buffered_io=1", "enable=1")
	link := create("ports/1", "addr_trtype=rdma", "addr_adrfam=ipv4", "addr_traddr="+ip, "addr_trsvcid=4420") + "/subsystems/rig"
	Must(t, os.Symlink(subsystem, link))
	t.Cleanup(func() { Must(t, os.Remove(link)) })
}

func connectDisk(t *testing.T, ip string) (disk string) {
	t.Helper()
	writeFile(t, "/dev/nvme-fabrics", "transport=rdma,nqn=rig,trsvcid=4420,nr_io_queues=1,queue_size=16,traddr="+ip)
	t.Cleanup(func() { writeFile(t, "/sys/class/nvme/nvme0/delete_controller", "1") })
	disk = "/dev/nvme0n1"
	Eventually(t, func() error {
		file, err := os.Open(disk)
		return errors.Join(err, file.Close())
	})
	return disk
}
