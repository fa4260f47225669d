package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel's NVMe and NFS servers work only on a RootHost. They listen on all its IPs.

// mount mounts a file system until the test ends, and returns its folder.
func (n *Namespace) mount(source, kind, options string) string {
	n.t.Helper()
	folder := n.t.TempDir()
	Must(n.t, n.inside(func() error { return unix.Mount(source, folder, kind, 0, options) }))
	n.t.Cleanup(func() { Must(n.t, unix.Unmount(folder, unix.MNT_FORCE|unix.MNT_DETACH)) })
	return folder
}

// AttachNVMe has a server export a file by NVMe over Fabrics, and returns the path of the host's disk.
func (h *Host) AttachNVMe(server *Host, ip, file string) (disk string) {
	t := h.t
	t.Helper()
	Modprobe(t, "configfs", "nvmet-rdma", "nvme-rdma")
	exportNVMe(server, file)

	// simhca moves the kernel's NVMe host to the namespace that sets this parameter.
	Must(t, h.inside(func() error { return os.WriteFile(parameters+"nvme_host", []byte("1"), 0) }))
	t.Cleanup(func() { writeFile(t, parameters+"nvme_host", "0") })

	const options = "transport=rdma,nqn=rig,trsvcid=4420,nr_io_queues=1,queue_size=16,reconnect_delay=1"
	writeFile(t, "/dev/nvme-fabrics", options+",traddr="+ip)
	t.Cleanup(func() { writeFile(t, "/sys/class/nvme/nvme0/delete_controller", "1") })
	disk = "/dev/nvme0n1"
	Eventually(t, func() error {
		file, err := os.Open(disk)
		if err != nil {
			return err
		}
		return file.Close()
	})
	return disk
}

// exportNVMe makes the server an NVMe target with one disk, which a file holds.
func exportNVMe(server *Host, file string) {
	t := server.t
	t.Helper()
	configfs := server.mount("none", "configfs", "")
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
	port := create("ports/1", "addr_trtype=rdma", "addr_adrfam=ipv4", "addr_traddr=0.0.0.0", "addr_trsvcid=4420")
	link := port + "/subsystems/rig"
	Must(t, os.Symlink(subsystem, link))
	t.Cleanup(func() { Must(t, os.Remove(link)) })
}

// MountNFS has a server export a new folder by NFS over RDMA, and mounts it on the host.
// It returns the folder's path on the server, and its path on the host.
func (h *Host) MountNFS(server *Host, ip string) (exported, mounted string) {
	t := h.t
	t.Helper()
	Modprobe(t, "nfsd", "nfsv4", "rpcrdma")
	exported = server.mount("export", "tmpfs", "")
	nfsd := server.mount("nfsd", "nfsd", "")
	Must(t, os.MkdirAll("/var/lib/nfs/v4recovery", 0o755)) // without it, the grace period cannot be ended
	for _, setting := range []string{"versions=-3 +4", "portlist=rdma 20049", "threads=2", "v4_end_grace=Y"} {
		name, value, _ := strings.Cut(setting, "=")
		writeFile(t, filepath.Join(nfsd, name), value+"\n")
	}
	t.Cleanup(func() { writeFile(t, filepath.Join(nfsd, "threads"), "0\n") })

	// No mountd runs, so these lines fill the kernel's caches as it would.
	const (
		forever = 2147483647
		flags   = 0x2402 // a fixed fsid, no subtree check, any port
	)
	for _, link := range h.IB {
		writeFile(t, "/proc/net/rpc/auth.unix.ip/channel", fmt.Sprintln("nfsd", link.IP, forever, "client"))
	}
	writeFile(t, "/proc/net/rpc/nfsd.export/channel", fmt.Sprintln("client", exported, forever, flags, "65534 65534 0"))
	writeFile(t, "/proc/net/rpc/nfsd.fh/channel", fmt.Sprintln(`client 1 \x00000000`, forever, exported))

	mounted = h.mount(ip+":/", "nfs4", "vers=4.1,proto=rdma,port=20049,clientaddr="+h.IB[0].IP+",addr="+ip)
	return exported, mounted
}
