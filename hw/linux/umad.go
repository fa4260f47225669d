package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

const (
	deviceDir = "/dev/infiniband"

	ioctlRegisterAgent2 = 0xc0281b04 // IB_USER_MAD_REGISTER_AGENT2
	// rmppVersion has the kernel acknowledge the datagrams of a table, and join them into one MAD.
	rmppVersion = 1

	// Every SA listens on this queue pair, with this key.
	saQPN  = 1
	saQKey = 0x80010000
	// saGUID is the SA's well-known GUID. It addresses the packets that need a GRH.
	saGUID = 0x0200000000000002
)

// Offsets within ib_user_mad_hdr, which precedes each MAD.
const (
	offUMADAgent     = 0
	offUMADStatus    = 4
	offUMADTimeout   = 8
	offUMADLength    = 16
	offUMADQPN       = 20
	offUMADQKey      = 24
	offUMADLID       = 28
	offUMADSL        = 30
	offUMADHasGRH    = 32 // The next byte is the index of the port's GID, which stays zero.
	offUMADGID       = 36
	offUMADPKeyIndex = 56
	umadHeaderLen    = 64
)

// agentRequest is ib_user_mad_reg_req2.
type agentRequest struct {
	id, qpn             uint32
	class, classVersion uint8
	_                   [6]byte
	// methods has a bit for each method of MAD that the agent takes although it has not asked.
	methods     [2]uint64
	_           [4]byte
	rmppVersion uint8
	_           [3]byte
}

// A port can have many agents that make queries, but only one that takes reports.
var (
	queryAgent  = agentRequest{qpn: saQPN, class: mad.ClassSA, classVersion: mad.ClassVersion, rmppVersion: rmppVersion}
	reportAgent = agentRequest{qpn: saQPN, class: mad.ClassSA, classVersion: mad.ClassVersion, methods: [2]uint64{mad.ReportMask}}
)

// An saRoute says where a port's SA is.
type saRoute struct {
	lid       hw.LID
	sl        uint8
	pkeyIndex uint16
	gid       hw.GID
}

// A umad is a port's management datagram device, registered as a client of the SA.
type umad struct {
	file  io.ReadWriteCloser
	agent uint32
	// needsGRH is set if the port refuses packets with no GRH. Sysfs does not show that, so it is found by trial.
	// Always sending one would not work: if a query had a GRH, the kernel drops an answer that lacks one.
	needsGRH bool
}

// CheckSAAccess returns nil if this process may query the SA from a port.
// Otherwise the error wraps hw.ErrNoSAAccess and says how to allow it. It sends nothing.
func CheckSAAccess(id hw.PortID) error {
	u, err := openUMAD(machineTree(), id, queryAgent)
	if err == nil {
		u.close()
	}
	return err
}

func openUMAD(t tree, id hw.PortID, request agentRequest) (*umad, error) {
	if _, err := fs.Stat(t, portDir(id)); err != nil {
		return nil, fmt.Errorf("%w: there is no port %v", hw.ErrNoSAAccess, id)
	}
	name, ok := t.umadName(id)
	if !ok {
		return nil, fmt.Errorf("%w: port %v has no umad device; load its driver with `modprobe ib_umad`", hw.ErrNoSAAccess, id)
	}
	file, err := os.OpenFile(path.Join(deviceDir, name), os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; let this user read and write it with a udev rule such as "+
			`KERNEL=="umad*", GROUP="ibarp-umad", MODE="0660", or pass it to the container`, hw.ErrNoSAAccess, err)
	}
	agent, err := registerAgent(file, request)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%w: registering with %s: %w", hw.ErrNoSAAccess, file.Name(), err)
	}
	return &umad{file: file, agent: agent}, nil
}

func registerAgent(file *os.File, agent agentRequest) (uint32, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, ioctlRegisterAgent2, uintptr(unsafe.Pointer(&agent)))
	})
	if errno != 0 {
		return 0, errno
	}
	return agent.id, err
}

func (u *umad) send(to saRoute, datagram []byte) error {
	err := u.write(to, u.needsGRH, datagram)
	if errors.Is(err, unix.EINVAL) && !u.needsGRH {
		err = u.write(to, true, datagram)
		u.needsGRH = err == nil
	}
	return err
}

func (u *umad) write(to saRoute, withGRH bool, datagram []byte) error {
	b := make([]byte, umadHeaderLen, umadHeaderLen+len(datagram))
	binary.NativeEndian.PutUint32(b[offUMADAgent:], u.agent)
	// The kernel passes an answer on only until this time is up. Retrying is the client's job.
	if !mad.IsResponse(datagram) {
		binary.NativeEndian.PutUint32(b[offUMADTimeout:], uint32(sa.Lifetime.Milliseconds()))
	}
	binary.BigEndian.PutUint32(b[offUMADQPN:], saQPN)
	binary.BigEndian.PutUint32(b[offUMADQKey:], saQKey)
	binary.BigEndian.PutUint16(b[offUMADLID:], uint16(to.lid))
	b[offUMADSL] = to.sl
	binary.NativeEndian.PutUint16(b[offUMADPKeyIndex:], to.pkeyIndex)
	if withGRH {
		b[offUMADHasGRH] = 1
		copy(b[offUMADGID:], to.gid[:])
	}
	_, err := u.file.Write(append(b, datagram...))
	return err
}

// read delivers the SA's answers until the device is closed or removed.
func (u *umad) read(deliver func([]byte)) {
	buffer := make([]byte, umadHeaderLen+mad.Len)
	for {
		packet, err := u.readPacket(buffer)
		if err != nil || len(packet) < umadHeaderLen {
			return
		}
		// A MAD with a status is a request that the kernel has returned unanswered.
		if binary.NativeEndian.Uint32(packet[offUMADStatus:]) == 0 {
			deliver(packet[umadHeaderLen:])
		}
	}
}

// readPacket returns the next MAD with its header. It uses the buffer unless the MAD is too long for that.
func (u *umad) readPacket(buffer []byte) ([]byte, error) {
	n, err := u.file.Read(buffer)
	if errors.Is(err, unix.ENOSPC) {
		// The kernel has kept the MAD for the next read, and has put its length in the header.
		buffer = make([]byte, binary.NativeEndian.Uint32(buffer[offUMADLength:]))
		n, err = u.file.Read(buffer)
	}
	return buffer[:n], err
}

func (u *umad) close() { _ = u.file.Close() }

// saRoute reads where a port's SA is.
func (t tree) saRoute(id hw.PortID) (saRoute, error) {
	lid, errLID := readNumber[hw.LID](t, portDir(id), "sm_lid")
	sl, errSL := readNumber[uint8](t, portDir(id), "sm_sl")
	if err := errors.Join(errLID, errSL); err != nil {
		return saRoute{}, err
	}
	if !lid.IsUnicast() {
		return saRoute{}, fmt.Errorf("port %v knows of no SM", id)
	}
	// The SA is in the default partition. If the table lacks that, index 0 is used, as the kernel does.
	index, _ := t.pkeyIndex(id, hw.DefaultPKey)
	own, err := t.portGID(id)
	if err != nil {
		return saRoute{}, err
	}
	return saRoute{lid: lid, sl: sl, pkeyIndex: index, gid: hw.NewGID(own.Prefix(), saGUID)}, nil
}
