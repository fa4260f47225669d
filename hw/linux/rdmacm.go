package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The part of rdma_user_cm.h that joins a multicast group.
const (
	cmCreateID = 0
	cmBindIP   = 2
	cmGetEvent = 12
	cmJoin     = 22

	cmEventJoined          = 12
	cmEventMembershipError = 13

	cmPortSpaceIPoIB = 2
	cmQPTypeUD       = 4

	cmHeaderLen   = 8
	cmResponseLen = 512 // No kernel's event is larger.
	offCMEvent    = 12

	sockaddrIBLen    = 48
	offSockaddrIBGID = 8
)

// The commands, laid out as the kernel reads them.
type (
	cmCreateIDCommand struct {
		UID, Response uint64
		PortSpace     uint16
		QPType        uint8
		_             [5]byte
	}
	cmBindIPCommand struct {
		_    uint64 // This command has no response.
		Addr [unix.SizeofSockaddrInet6]byte
		ID   uint32
	}
	cmJoinCommand struct {
		Response, UID uint64
		ID            uint32
		AddrLen       uint16
		_             uint16 // Zero asks for full membership.
		Addr          [128]byte
	}
	cmGetEventCommand struct {
		Response uint64
	}
)

// A cm is an open rdma_cm device. Closing it undoes all that was done through it.
type cm struct {
	file     *os.File
	response *[cmResponseLen]byte // The kernel writes here. Each command carries this address.
}

func openCM() (*cm, error) {
	file, err := os.OpenFile(path.Join(deviceDir, "rdma_cm"), os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &cm{file: file, response: new([cmResponseLen]byte)}, nil
}

func (c *cm) close() { _ = c.file.Close() }

func (c *cm) responseAddr() uint64 { return uint64(uintptr(unsafe.Pointer(c.response))) }

// join starts to join a group on the port that has the local IP. An event tells how it went.
func (c *cm) join(local netip.Addr, group hw.GID) error {
	// The kernel reports no events for an ID whose UID is zero.
	create := cmCreateIDCommand{UID: 1, Response: c.responseAddr(), PortSpace: cmPortSpaceIPoIB, QPType: cmQPTypeUD}
	if err := execute(c, cmCreateID, create); err != nil {
		return err
	}
	id := binary.NativeEndian.Uint32(c.response[:])
	if err := execute(c, cmBindIP, cmBindIPCommand{Addr: sockaddrIP(local), ID: id}); err != nil {
		return err
	}
	join := cmJoinCommand{Response: c.responseAddr(), ID: id, AddrLen: sockaddrIBLen}
	binary.NativeEndian.PutUint16(join.Addr[:], unix.AF_IB)
	copy(join.Addr[offSockaddrIBGID:], group[:])
	return execute(c, cmJoin, join)
}

// expect waits for the next event, and fails unless it is the wanted one. Closing the device ends the wait.
func (c *cm) expect(want uint32) error {
	if err := execute(c, cmGetEvent, cmGetEventCommand{Response: c.responseAddr()}); err != nil {
		return err
	}
	if event := binary.NativeEndian.Uint32(c.response[offCMEvent:]); event != want {
		return fmt.Errorf("rdma_cm reported event %d, not %d", event, want)
	}
	return nil
}

type cmCommand interface {
	cmCreateIDCommand | cmBindIPCommand | cmJoinCommand | cmGetEventCommand
}

// execute writes a command to the device. If the command needs an event, the write
// fails with EAGAIN until one has come, so execute waits for the device to be readable.
func execute[T cmCommand](c *cm, code uint32, command T) error {
	b := binary.NativeEndian.AppendUint32(make([]byte, 0, cmHeaderLen), code)
	b = binary.NativeEndian.AppendUint16(b, uint16(binary.Size(command)))
	b = binary.NativeEndian.AppendUint16(b, cmResponseLen)
	b, err := binary.Append(b, binary.NativeEndian, command)
	if err != nil {
		return err
	}
	raw, err := c.file.SyscallConn()
	if err != nil {
		return err
	}
	var pin runtime.Pinner
	pin.Pin(c.response)
	defer pin.Unpin()
	var writeErr error
	err = raw.Read(func(fd uintptr) bool {
		_, writeErr = unix.Write(int(fd), b)
		return !errors.Is(writeErr, unix.EAGAIN)
	})
	return errors.Join(err, writeErr)
}

// sockaddrIP returns a sockaddr_in or a sockaddr_in6 with no port.
func sockaddrIP(ip netip.Addr) (b [unix.SizeofSockaddrInet6]byte) {
	if ip.Is4() {
		binary.NativeEndian.PutUint16(b[:], unix.AF_INET)
		copy(b[unsafe.Offsetof(unix.RawSockaddrInet4{}.Addr):], ip.AsSlice())
	} else {
		binary.NativeEndian.PutUint16(b[:], unix.AF_INET6)
		copy(b[unsafe.Offsetof(unix.RawSockaddrInet6{}.Addr):], ip.AsSlice())
	}
	return b
}
