package ibsim

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// ibsim's protocol, on abstract unix datagram sockets.
const (
	controlMagic    = 0xdeadbeef
	controlError    = 0
	controlConnect  = 1
	controlPortInfo = 8

	offPortInfoSMLID = 18
)

// A control is a request or its reply, in host order.
type control struct {
	Magic, Slot, Type, Len uint32
	Data                   [64]byte
}

// A packet carries one MAD, in network order.
type packet struct {
	DLID             uint16
	_                [6]byte // ibsim fills in the source LID
	DestQP, SourceQP uint32
	Status           uint32
	_                uint32
	Len              uint64
	MAD              [256]byte
}

// A transport is one host's port on ibsim.
type transport struct {
	conn   *net.UnixConn
	smLID  uint16
	client atomic.Pointer[sa.Client]
	// crowd, if set, has clients that share the port. A byte of the TID tells them apart.
	crowd atomic.Pointer[[]*member]
}

// attach connects to ibsim as one of its hosts, until the benchmark ends.
func attach(b *testing.B, simulator, host string) *transport {
	id := uint32(os.Getpid())
	address := func(suffix ...any) *net.UnixAddr {
		return &net.UnixAddr{Net: "unixgram", Name: "@" + simulator + ":" + fmt.Sprint(suffix...) + "\x00"}
	}
	ctl, err := net.DialUnix("unixgram", address("ctl", id), address("ctl"))
	must(b, err)
	b.Cleanup(func() { ctl.Close() })
	conn, err := net.ListenUnixgram("unixgram", address("in", id))
	must(b, err)

	// The request holds this client's ID and the host's name. The reply has the client's slot.
	connect := control{Type: controlConnect, Len: 44}
	binary.NativeEndian.PutUint32(connect.Data[:], id)
	copy(connect.Data[12:], host)
	slot := binary.NativeEndian.Uint32(exchange(b, ctl, connect))
	portInfo := exchange(b, ctl, control{Type: controlPortInfo, Slot: slot, Len: 64})

	connectTo(b, conn, address("out", slot))

	t := &transport{conn: conn, smLID: binary.BigEndian.Uint16(portInfo[offPortInfoSMLID:])}
	var reader sync.WaitGroup
	reader.Go(t.read)
	b.Cleanup(func() {
		conn.Close()
		reader.Wait()
	})
	return t
}

// connectTo connects a socket to its peer. Linux queues only ten datagrams for a socket that
// is not connected, and ibsim would stall at that limit.
func connectTo(b *testing.B, conn *net.UnixConn, peer *net.UnixAddr) {
	raw, err := conn.SyscallConn()
	must(b, err)
	var connectErr error
	must(b, raw.Control(func(fd uintptr) {
		connectErr = syscall.Connect(int(fd), &syscall.SockaddrUnix{Name: peer.Name})
	}))
	must(b, connectErr)
}

func exchange(b *testing.B, ctl *net.UnixConn, request control) []byte {
	var reply control
	request.Magic = controlMagic
	must(b, ctl.SetDeadline(time.Now().Add(30*time.Second)))
	must(b, binary.Write(ctl, binary.NativeEndian, request))
	must(b, binary.Read(ctl, binary.NativeEndian, &reply))
	if reply.Type == controlError {
		b.Fatalf("ibsim refused a request of type %d", request.Type)
	}
	return reply.Data[:]
}

// newClient returns a new SA client, which gets all the port's answers from now on.
func (t *transport) newClient(cfg sa.Config) *sa.Client {
	client := sa.NewClient(t, cfg)
	t.client.Store(client)
	return client
}

func (t *transport) Send(mad []byte) error {
	p := packet{DLID: t.smLID, DestQP: 1, SourceQP: 1, Len: uint64(len(mad)), MAD: [256]byte(mad)}
	datagram, err := binary.Append(nil, binary.BigEndian, p)
	if err != nil {
		return err
	}
	_, err = t.conn.Write(datagram)
	return err
}

func (t *transport) read() {
	var p packet
	for {
		err := binary.Read(t.conn, binary.BigEndian, &p)
		if err != nil {
			return // the benchmark has closed the socket
		}
		if p.Status != 0 {
			continue // ibsim could not deliver a query, and the client will repeat it
		}
		mad := p.MAD[:min(p.Len, uint64(len(p.MAD)))]
		if crowd := t.crowd.Load(); crowd != nil {
			(*crowd)[mad[offMember]].deliver(mad)
		} else {
			t.client.Load().Deliver(mad)
		}
	}
}
