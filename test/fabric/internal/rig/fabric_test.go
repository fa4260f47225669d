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
		if wchan := readFile(t, fmt.Sprintf("/proc/%d/wchan", reader.cmd.Process.Pid)); wchan != "sim_query_port" {
			return fmt.Errorf("the reader is in %q", wchan)
		}
		return nil
	})
	if port.Queries() == before {
		t.Error("the query that hangs was not counted")
	}
	other.LID()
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

// askSA gets the SA's ClassPortInfo through umad, with a GRH if there is a GID.
func askSA(from Port, sm *Manager, gid netip.Addr) error {
	const (
		registerAgent2   = 0xc0281b04
		class, version   = 3, 2
		header, datagram = 64, 256
		get, getResponse = 0x01, 0x81
		classPortInfo    = 1
		saQPN, saQKey    = 1, 0x80010000
	)
	umad, err := unix.Open(from.Umad(), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(umad), from.Umad())
	defer file.Close()
	agent := [40]byte{4: saQPN, 8: class, 9: version}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(umad), registerAgent2, uintptr(unsafe.Pointer(&agent))); errno != 0 {
		return errno
	}
	lid, err := strconv.Atoi(sm.Port().LID())
	if err != nil {
		return err
	}

	b := make([]byte, header+datagram) // ib_user_mad_hdr, then the MAD
	copy(b, agent[:4])
	binary.NativeEndian.PutUint32(b[8:], uint32(time.Second.Milliseconds()))
	binary.BigEndian.PutUint32(b[20:], saQPN)
	binary.BigEndian.PutUint32(b[24:], saQKey)
	binary.BigEndian.PutUint16(b[28:], uint16(lid))
	if gid.IsValid() {
		b[32] = 1
		copy(b[36:], gid.AsSlice())
	}
	copy(b[header:], []byte{1, class, version, get, 15: 1, 17: classPortInfo})
	if _, err := file.Write(b); err != nil {
		return err
	}
	if _, err := file.Read(b); err != nil {
		return err
	}
	if status := binary.NativeEndian.Uint32(b[4:]); status != 0 {
		return unix.Errno(status)
	}
	if method := b[header+3]; method != getResponse {
		return fmt.Errorf("the answer's method is %#x", method)
	}
	return nil
}
