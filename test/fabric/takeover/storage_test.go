//go:build fabric

package takeover

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const blockSize = 256 << 10

// storage is a client's open TCP connection, NFS mount and NVMe disk, all on the server's first IP.
type storage struct {
	t      *testing.T
	fabric *rig.Fabric
	client *rig.Host
	echo   net.Conn
	// files has the server's file for each of the client's.
	files map[string]string
}

func attach(t *testing.T, f *rig.Fabric, client, server *rig.Host) storage {
	ip := server.IB[0].IP
	store := f.File("store", string(make([]byte, blockSize)))
	exported, mounted := client.MountNFS(server, ip)
	rig.Must(t, os.WriteFile(filepath.Join(exported, "data"), nil, 0o644))
	return storage{t, f, client, client.DialEcho(server, ip), map[string]string{
		client.AttachNVMe(server, ip, store): store,
		filepath.Join(mounted, "data"):       filepath.Join(exported, "data"),
	}}
}

// verify writes new data by each, past the client's cache, and reads it back. RDMA must go by these ports of the server.
func (s storage) verify(when string, via ...rig.Port) {
	s.t.Helper()
	carried := func() (sum int) {
		for _, port := range via {
			sum += port.ConnectedBytes()
		}
		return sum
	}
	began, before, data := time.Now(), carried(), make([]byte, blockSize)
	_, _ = rand.Read(data) // it never fails
	source, back := s.fabric.File("source", string(data)), s.fabric.File("back", "")
	for near, far := range s.files {
		s.client.Run("sh", "-ec", `dd if=$0 of=$1 bs=256k oflag=direct conv=notrunc; dd if=$1 of=$2 bs=256k iflag=direct`, source, near, back)
		for _, path := range []string{far, back} {
			if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, data) {
				s.t.Fatalf("%s: %s is not what was written to %s: %v", when, path, near, err)
			}
		}
	}
	if n := carried() - before; n < 2*len(s.files)*blockSize {
		s.t.Errorf("%s: RDMA carried only %d bytes", when, n)
	}
	verifyEcho(s.t, s.echo)
	s.t.Logf("%s: verified after %v", when, time.Since(began).Round(100*time.Millisecond))
}

func verifyEcho(t *testing.T, echo net.Conn) {
	t.Helper()
	sent := strings.Repeat(rand.Text(), 200)
	rig.Must(t, echo.SetDeadline(time.Now().Add(45*time.Second)))
	_, err := io.WriteString(echo, sent)
	rig.Must(t, err)
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(echo, got); err != nil || string(got) != sent {
		t.Fatalf("the echo is not what was sent: %v", err)
	}
}

func TestStorageSurvivesAPullAtEitherEnd(t *testing.T) {
	f, _ := rig.Start(t)
	server, client := f.RootHost(), f.Host("b")
	server.Serve("takeover", "interfaces ib0 ib1")
	s := attach(t, f, client, server)
	t.Cleanup(func() {
		if t.Failed() { // or detaching hangs
			server.Ports[0].Plug()
			client.Ports[0].Plug()
		}
	})
	awaitPairing(t, server)
	s.verify("at first", server.Ports[0])

	server.Ports[0].Pull()
	s.verify("the server's port is pulled", server.Ports[1])
	server.Ports[0].Plug()
	rig.Eventually(t, server.Holds(server.IB[0].IP, "ib0"))
	s.verify("the server's IP is back", server.Ports[:]...)

	// Failback need not move a connection. Only the next ones show that the client has heard of it.
	server.Ports[1].Pull()
	s.verify("the survivor is pulled", server.Ports[0])

	client.Launch("takeover")
	awaitPairing(t, client)
	client.Ports[0].Pull()
	s.verify("the client's port is pulled", server.Ports[0])
	client.Ports[0].Plug()
	rig.Eventually(t, client.Holds(client.IB[0].IP, "ib0"))
	s.verify("the client's IP is back", server.Ports[0])
}
