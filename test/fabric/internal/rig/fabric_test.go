//go:build fabric

package rig

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestQueriesAreCountedAndHangPortByPort(t *testing.T) {
	ports := New(t).Ports()
	port, other := ports[2], ports[3]

	release := port.HangQueries()
	before := port.Queries()
	reader := start(t, "cat", nil, "cat", "/sys/class/infiniband/"+port.Device()+"/ports/1/lid")
	Eventually(t, func() error {
		wchan := readFile(t, fmt.Sprintf("/proc/%d/wchan", reader.cmd.Process.Pid))
		if wchan != "sim_query_port" {
			return fmt.Errorf("the reader is in %q", wchan)
		}
		return nil
	})
	if port.Queries() == before {
		t.Error("the query that hangs was not counted")
	}
	other.LID() // the HCA's other port must not hang
	release()
	reader.Succeed()
}

func TestPortThatRequiresAGRH(t *testing.T) {
	f, sm := Start(t)
	port := f.Ports()[0]
	saGID := netip.MustParseAddr("fe80::200:0:0:2")

	t.Run("required", func(t *testing.T) {
		Port{t, port.hca, port.Number}.RequireGRH()
		// The SM has to be able to bring such a port up.
		port.Plug()
		Eventually(t, func() error { return askSA(port, sm, saGID) })
		if err := askSA(port, sm, netip.Addr{}); !errors.Is(err, unix.EINVAL) {
			t.Errorf("with no GRH: %v", err)
		}
		if err := askSA(port, sm, saGID.Next()); !errors.Is(err, unix.ETIMEDOUT) {
			t.Errorf("with a GRH for nobody: %v", err)
		}
	})
	Eventually(t, func() error { return askSA(port, sm, netip.Addr{}) })
}

// The kernel's struct ib_user_mad_hdr, which comes before each MAD, has these fields.
const (
	umadStatusOffset     = 4
	umadTimeoutOffset    = 8
	umadQPNOffset        = 20
	umadQKeyOffset       = 24
	umadLIDOffset        = 28
	umadGRHPresentOffset = 32
	umadGIDOffset        = 36
	umadHeaderLen        = 64
)

const (
	madLen          = 256
	madMethodOffset = 3

	saClass           = 3
	saClassVersion    = 2
	saQPN             = 1
	saQKey            = 0x80010000
	methodGet         = 0x01
	methodGetResponse = 0x81
	classPortInfo     = 1
)

// askSA gets the SA's ClassPortInfo through umad. The request has a GRH if gid is valid.
func askSA(from Port, sm *Manager, gid netip.Addr) error {
	lid, err := strconv.Atoi(sm.Port().LID())
	if err != nil {
		return err
	}
	umad, err := unix.Open(from.Umad(), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(umad), from.Umad())
	defer file.Close()

	// The kernel writes the agent's ID to the first four bytes.
	const registerAgent2 = 0xc0281b04
	agent := [40]byte{4: saQPN, 8: saClass, 9: saClassVersion}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(umad), registerAgent2, uintptr(unsafe.Pointer(&agent)))
	if errno != 0 {
		return errno
	}

	b := make([]byte, umadHeaderLen+madLen)
	copy(b, agent[:4])
	binary.NativeEndian.PutUint32(b[umadTimeoutOffset:], uint32(time.Second.Milliseconds()))
	binary.BigEndian.PutUint32(b[umadQPNOffset:], saQPN)
	binary.BigEndian.PutUint32(b[umadQKeyOffset:], saQKey)
	binary.BigEndian.PutUint16(b[umadLIDOffset:], uint16(lid))
	if gid.IsValid() {
		b[umadGRHPresentOffset] = 1
		copy(b[umadGIDOffset:], gid.AsSlice())
	}
	const baseVersion, transactionID = 1, 1
	copy(b[umadHeaderLen:], []byte{baseVersion, saClass, saClassVersion, methodGet, 15: transactionID, 17: classPortInfo})

	if _, err := file.Write(b); err != nil {
		return err
	}
	if _, err := file.Read(b); err != nil {
		return err
	}
	if status := binary.NativeEndian.Uint32(b[umadStatusOffset:]); status != 0 {
		return unix.Errno(status)
	}
	if method := b[umadHeaderLen+madMethodOffset]; method != methodGetResponse {
		return fmt.Errorf("the answer's method is %#x", method)
	}
	return nil
}
