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

// A storage is a client's open TCP connection, and its NFS mount and NVMe disk if it has them.
// All use the server's first IP.
type storage struct {
	t              *testing.T
	fabric         *rig.Fabric
	client, server *rig.Host
	echo           net.Conn
	// files maps each of the client's files to the server's.
	files map[string]string
}

func newStorage(t *testing.T, f *rig.Fabric, client, server *rig.Host) storage {
	echo := client.DialEcho(server, server.IB[0].IP)
	return storage{t: t, fabric: f, client: client, server: server, echo: echo, files: map[string]string{}}
}

func (s storage) mountNFS() {
	exported, mounted := s.client.MountNFS(s.server, s.server.IB[0].IP)
	rig.Must(s.t, os.WriteFile(filepath.Join(exported, "data"), nil, 0o644))
	s.files[filepath.Join(mounted, "data")] = filepath.Join(exported, "data")
	s.replugOnFailure()
}

func (s storage) attachNVMe() {
	store := s.fabric.File("store", string(make([]byte, blockSize)))
	disk := s.client.AttachNVMe(s.server, s.server.IB[0].IP, store)
	s.files[disk] = store
	s.replugOnFailure()
}

// replugOnFailure keeps a failed test from hanging while it detaches the storage.
func (s storage) replugOnFailure() {
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.server.Ports[0].Plug()
			s.client.Ports[0].Plug()
		}
	})
}

// verify writes new data to each file, past the client's cache, and reads it back.
// RDMA must carry the data through the given ports of the server.
func (s storage) verify(when string, via ...rig.Port) {
	s.t.Helper()
	began := time.Now()
	carriedBefore := connectedBytes(via)
	data := make([]byte, blockSize)
	_, _ = rand.Read(data) // It never fails.
	source := s.fabric.File("source", string(data))
	readBack := s.fabric.File("back", "")

	const writeAndRead = `dd if=$0 of=$1 bs=256k oflag=direct conv=notrunc; dd if=$1 of=$2 bs=256k iflag=direct`
	for onClient, onServer := range s.files {
		s.client.Run("sh", "-ec", writeAndRead, source, onClient, readBack)
		for _, path := range []string{onServer, readBack} {
			if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, data) {
				s.t.Fatalf("%s: %s is not what was written to %s: %v", when, path, onClient, err)
			}
		}
	}
	if carried := connectedBytes(via) - carriedBefore; carried < 2*len(s.files)*blockSize {
		s.t.Errorf("%s: RDMA carried only %d bytes", when, carried)
	}
	verifyEcho(s.t, s.echo)
	s.t.Logf("%s: verified after %v", when, time.Since(began).Round(100*time.Millisecond))
}

func connectedBytes(ports []rig.Port) int {
	sum := 0
	for _, port := range ports {
		sum += port.ConnectedBytes()
	}
	return sum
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
	s := newStorage(t, f, client, server)
	s.mountNFS()
	s.attachNVMe()
	awaitPairing(t, server)
	s.verify("at first", server.Ports[0])

	server.Ports[0].Pull()
	s.verify("the server's port is pulled", server.Ports[1])
	server.Ports[0].Plug()
	rig.Eventually(t, server.Holds(server.IB[0].IP, "ib0"))
	s.verify("the server's IP is back", server.Ports[:]...)

	// Failback leaves open connections where they are. Breaking them shows that the client knows where the IP is now.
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
