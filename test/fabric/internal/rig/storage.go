package rig

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Both of the kernel's storage servers must be on a RootHost. They listen on all its IPs.

func modprobe(t testing.TB, modules ...string) {
	t.Helper()
	start(t, "modprobe", nil, append([]string{"/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "-a"}, modules...)...).Succeed()
}

// mount mounts a file system until the test ends, and returns its folder.
func (h *Host) mount(source, kind, options string) string {
	h.t.Helper()
	folder := h.t.TempDir()
	Must(h.t, h.inside(func() error { return unix.Mount(source, folder, kind, 0, options) }))
	h.t.Cleanup(func() { Must(h.t, unix.Unmount(folder, unix.MNT_FORCE|unix.MNT_DETACH)) })
	return folder
}

// AttachNVMe has a server export a file by NVMe over Fabrics, and returns the path of the host's disk.
func (h *Host) AttachNVMe(server *Host, ip, file string) (disk string) {
	t := h.t
	t.Helper()
	modprobe(t, "configfs", "nvmet-rdma", "nvme-rdma")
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
	link := create("ports/1", "addr_trtype=rdma", "addr_adrfam=ipv4", "addr_traddr=0.0.0.0", "addr_trsvcid=4420") + "/subsystems/rig"
	Must(t, os.Symlink(subsystem, link))
	t.Cleanup(func() { Must(t, os.Remove(link)) })

	Must(t, h.inside(func() error { return os.WriteFile(parameters+"nvme_host", []byte("1"), 0) }))
	t.Cleanup(func() { writeFile(t, parameters+"nvme_host", "0") })
	writeFile(t, "/dev/nvme-fabrics", "transport=rdma,nqn=rig,trsvcid=4420,nr_io_queues=1,queue_size=16,reconnect_delay=1,traddr="+ip)
	t.Cleanup(func() { writeFile(t, "/sys/class/nvme/nvme0/delete_controller", "1") })
	disk = "/dev/nvme0n1"
	Eventually(t, func() error {
		file, err := os.Open(disk)
		return errors.Join(err, file.Close())
	})
	return disk
}

// MountNFS has a server export a new folder by NFS over RDMA, and returns it as each of the two has it.
func (h *Host) MountNFS(server *Host, ip string) (exported, mounted string) {
	t := h.t
	t.Helper()
	modprobe(t, "nfsd", "nfsv4", "rpcrdma")
	exported = server.mount("export", "tmpfs", "")
	nfsd := server.mount("nfsd", "nfsd", "")
	Must(t, os.MkdirAll("/var/lib/nfs/v4recovery", 0o755)) // without it, the grace period cannot be ended
	for _, setting := range []string{"versions=-3 +4", "portlist=rdma 20049", "threads=2", "v4_end_grace=Y"} {
		name, value, _ := strings.Cut(setting, "=")
		writeFile(t, filepath.Join(nfsd, name), value+"\n")
	}
	t.Cleanup(func() { writeFile(t, filepath.Join(nfsd, "threads"), "0\n") })

	// The kernel's caches are filled as mountd would fill them.
	const forever, flags = 2147483647, 0x2402 // a fixed fsid, no subtree check, any port
	for _, link := range h.IB {
		writeFile(t, "/proc/net/rpc/auth.unix.ip/channel", fmt.Sprintln("nfsd", link.IP, forever, "client"))
	}
	writeFile(t, "/proc/net/rpc/nfsd.export/channel", fmt.Sprintln("client", exported, forever, flags, "65534 65534 0"))
	writeFile(t, "/proc/net/rpc/nfsd.fh/channel", fmt.Sprintln(`client 1 \x00000000`, forever, exported))
	return exported, h.mount(ip+":/", "nfs4", "vers=4.1,proto=rdma,port=20049,clientaddr="+h.IB[0].IP+",addr="+ip)
}

// DialEcho opens a TCP connection to a peer's IP, on which the peer sends back all that it gets.
func (h *Host) DialEcho(peer *Host, ip string) net.Conn {
	t := h.t
	t.Helper()
	var listener net.Listener
	Must(t, peer.inside(func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(ip, "0"))
		return err
	}))
	defer listener.Close()
	near, err := h.dial("tcp", listener.Addr().String())
	Must(t, err)
	far, err := listener.Accept()
	Must(t, err)
	go func() { _, _ = io.Copy(far, far) }() // until it is closed
	t.Cleanup(func() { Must(t, errors.Join(near.Close(), far.Close())) })
	return near
}
