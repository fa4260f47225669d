package linux

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// On a raw packet socket, a frame starts with a hardware address (the
	// destination, or zeros on receipt), the EtherType and two reserved bytes.
	frameHeaderLen = hw.AddrLen + 4
	maxFrameLen    = frameHeaderLen + hw.MaxARPLen

	// receiveBuffer holds the burst of a few thousand nodes that speak at once.
	// Without CAP_NET_ADMIN, the kernel cuts it to net.core.rmem_max.
	receiveBuffer = 8 << 20
)

// An arpSocket carries the ARP of one interface, and keeps it in a group.
type arpSocket struct {
	rawSocket
	id hw.InterfaceID
	// unicast is apart, since IPoIB holds on to the packets for a port that has no path.
	// They stay charged to their socket, and in the end it takes no more.
	unicast atomic.Pointer[rawSocket]
	clogged atomic.Bool
}

func openARP(id hw.InterfaceID, group hw.Addr) (*arpSocket, error) {
	// With no protocol, the socket hears nothing until it is bound.
	raw, err := openRaw(unix.AF_PACKET, 0, func(conn *socket.Conn) error {
		return errors.Join(
			conn.SetReadBuffer(receiveBuffer),
			conn.Bind(arpEndpoint(id)),
			join(conn, id, group),
		)
	})
	if err != nil {
		return nil, err
	}
	s := &arpSocket{rawSocket: raw, id: id}
	if err := s.renewUnicast(); err != nil {
		raw.close()
		return nil, err
	}
	return s, nil
}

// renewUnicast is not for senders to call, whose threads may be in another network namespace.
func (s *arpSocket) renewUnicast() error {
	fresh, err := openRaw(unix.AF_PACKET, 0, func(*socket.Conn) error { return nil })
	if err != nil {
		return err
	}
	if old := s.unicast.Swap(&fresh); old != nil {
		old.close()
	}
	s.clogged.Store(false)
	return nil
}

func arpEndpoint(id hw.InterfaceID) *unix.SockaddrLinklayer {
	networkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))
	return &unix.SockaddrLinklayer{Protocol: networkOrder, Ifindex: int(id)}
}

func join(conn *socket.Conn, id hw.InterfaceID, group hw.Addr) error {
	return conn.SetsockoptString(unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, string(membership(id, group)))
}

// membership is a packet_mreq with a longer address than the public struct has room for.
func membership(id hw.InterfaceID, group hw.Addr) []byte {
	b := binary.NativeEndian.AppendUint32(nil, uint32(id))
	b = binary.NativeEndian.AppendUint16(b, unix.PACKET_MR_MULTICAST)
	b = binary.NativeEndian.AppendUint16(b, hw.AddrLen)
	addr := group.Bytes()
	return append(b, addr[:]...)
}

// bound turns false for good when the interface leaves the network namespace,
// even if it comes back with the same index.
func (s *arpSocket) bound() bool {
	name, _ := s.conn.Getsockname()
	local, ok := name.(*unix.SockaddrLinklayer)
	return ok && local.Ifindex == int(s.id)
}

func (s *arpSocket) send(to hw.Addr, arp []byte) error {
	frame := make([]byte, frameHeaderLen+len(arp))
	*(*[hw.AddrLen]byte)(frame) = to.Bytes()
	binary.BigEndian.PutUint16(frame[hw.AddrLen:], unix.ETH_P_ARP)
	copy(frame[frameHeaderLen:], arp)
	if to.IsMulticast() {
		return s.sendTo(frame, arpEndpoint(s.id))
	}
	err := s.unicast.Load().sendTo(frame, arpEndpoint(s.id))
	if errors.Is(err, unix.EAGAIN) {
		s.clogged.Store(true)
	}
	return err
}

func (s *arpSocket) close() {
	s.rawSocket.close()
	s.unicast.Load().close()
}

// read delivers packets until the socket is closed.
func (s *arpSocket) read(drops tally, deliver func(hw.Packet)) {
	buffer := make([]byte, maxFrameLen)
	for {
		d, ok := s.receive(buffer, nil)
		if !ok {
			return
		}
		if delivery, ok := deliveryOf(d.from); ok && !d.truncated && len(d.data) >= frameHeaderLen {
			deliver(hw.Packet{Interface: s.id, Delivery: delivery, ARP: d.data[frameHeaderLen:]})
		} else {
			drops.count(dropBadFrame)
		}
	}
}

func deliveryOf(from unix.Sockaddr) (hw.Delivery, bool) {
	if link, ok := from.(*unix.SockaddrLinklayer); ok {
		switch link.Pkttype {
		case unix.PACKET_HOST:
			return hw.Unicast, true
		case unix.PACKET_BROADCAST:
			return hw.Broadcast, true
		case unix.PACKET_MULTICAST:
			return hw.Multicast, true
		}
	}
	return 0, false
}

// takeOverflows returns how many packets found the buffer full since the last call.
func (s *arpSocket) takeOverflows() uint64 {
	stats, err := s.conn.GetsockoptTpacketStats(unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return 0
	}
	return uint64(stats.Drops)
}
