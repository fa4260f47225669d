package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// A frame for a raw packet socket starts with the destination's hardware address,
	// the EtherType and two reserved bytes.
	frameHeaderLen = hw.AddrLen + 4

	// receiveBuffer holds the burst of a few thousand nodes that speak at once.
	// Without CAP_NET_ADMIN, the kernel cuts it to net.core.rmem_max.
	receiveBuffer = 8 << 20
)

// An arpSocket carries the ARP of one interface, and keeps the interface in the extended group.
type arpSocket struct {
	id       hw.InterfaceID
	listener rawSocket
	// Unicast has a sending socket of its own, which is replaced when it is full. IPoIB keeps the
	// packets for a port to which it has no path, and they count against their socket's buffer.
	multicast   rawSocket
	unicast     atomic.Pointer[rawSocket]
	unicastFull atomic.Bool
}

func openARP(id hw.InterfaceID, group hw.Addr) (*arpSocket, error) {
	listener, err := listenARP(id)
	if err != nil {
		return nil, err
	}
	if err := joinGroup(listener.conn, id, group); err != nil {
		listener.close()
		return nil, fmt.Errorf("joining the extended group: %w", err)
	}
	multicast, err := openSender()
	if err != nil {
		listener.close()
		return nil, err
	}
	s := &arpSocket{id: id, listener: listener, multicast: multicast}
	if err := s.renewUnicast(); err != nil {
		listener.close()
		multicast.close()
		return nil, err
	}
	return s, nil
}

// listenARP opens a socket that receives an interface's ARP. With SOCK_DGRAM the kernel removes the
// link header, whose length depends on the driver. Omni-Path's differs between unicast and multicast.
func listenARP(id hw.InterfaceID) (rawSocket, error) {
	// With protocol 0, the socket receives nothing until it is bound.
	return openSocket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, func(conn *socket.Conn) error {
		return errors.Join(conn.SetReadBuffer(receiveBuffer), conn.Bind(linkEndpoint(id, unix.ETH_P_ARP)))
	})
}

// renewUnicast replaces the socket for unicast. Only Watch calls it, because a
// sender's thread may be in another network namespace.
func (s *arpSocket) renewUnicast() error {
	fresh, err := openSender()
	if err != nil {
		return err
	}
	old := s.unicast.Swap(&fresh)
	if old != nil {
		old.close()
	}
	s.unicastFull.Store(false)
	return nil
}

func linkEndpoint(id hw.InterfaceID, etherType uint16) *unix.SockaddrLinklayer {
	// The kernel wants the protocol in network byte order.
	bigEndian := binary.BigEndian.AppendUint16(nil, etherType)
	return &unix.SockaddrLinklayer{Protocol: binary.NativeEndian.Uint16(bigEndian), Ifindex: int(id)}
}

// joinGroup makes an interface a member of a group for as long as the socket is open.
func joinGroup(conn *socket.Conn, id hw.InterfaceID, group hw.Addr) error {
	// This is a packet_mreq, with a longer address than the public struct has room for.
	mreq := binary.NativeEndian.AppendUint32(nil, uint32(id))
	mreq = binary.NativeEndian.AppendUint16(mreq, unix.PACKET_MR_MULTICAST)
	mreq = binary.NativeEndian.AppendUint16(mreq, hw.AddrLen)
	addr := group.Bytes()
	mreq = append(mreq, addr[:]...)
	return conn.SetsockoptString(unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, string(mreq))
}

// isBound reports whether the socket is still on its interface. It is not once the
// interface has left the network namespace, even if that comes back with the same index.
func (s *arpSocket) isBound() bool {
	name, _ := s.listener.conn.Getsockname()
	local, ok := name.(*unix.SockaddrLinklayer)
	return ok && local.Ifindex == int(s.id)
}

func (s *arpSocket) send(to hw.Addr, etherType uint16, packet []byte) error {
	frame := make([]byte, frameHeaderLen+len(packet))
	destination := to.Bytes()
	copy(frame, destination[:])
	binary.BigEndian.PutUint16(frame[hw.AddrLen:], etherType)
	copy(frame[frameHeaderLen:], packet)
	if to.IsMulticast() {
		return s.multicast.sendTo(frame, linkEndpoint(s.id, etherType))
	}
	err := s.unicast.Load().sendTo(frame, linkEndpoint(s.id, etherType))
	if errors.Is(err, unix.EAGAIN) {
		s.unicastFull.Store(true)
	}
	return err
}

func (s *arpSocket) close() {
	s.listener.close()
	s.multicast.close()
	s.unicast.Load().close()
}

// read delivers packets until the socket is closed.
func (s *arpSocket) read(drops counters, deliver func(hw.Packet)) {
	buffer := make([]byte, hw.MaxARPLen)
	for {
		d, ok := s.listener.receive(buffer, nil)
		if !ok {
			return
		}
		delivery, ok := deliveryOf(d.from)
		if !ok || d.truncated {
			drops.count(dropBadFrame)
			continue
		}
		deliver(hw.Packet{Interface: s.id, Delivery: delivery, ARP: d.data})
	}
}

// deliveryOf returns false for a packet that was not addressed to this interface.
func deliveryOf(from unix.Sockaddr) (hw.Delivery, bool) {
	link, ok := from.(*unix.SockaddrLinklayer)
	if !ok {
		return 0, false
	}
	switch link.Pkttype {
	case unix.PACKET_HOST:
		return hw.Unicast, true
	case unix.PACKET_BROADCAST:
		return hw.Broadcast, true
	case unix.PACKET_MULTICAST:
		return hw.Multicast, true
	default:
		return 0, false
	}
}

// takeOverflows returns how many packets found the buffer full since the last call.
func (s *arpSocket) takeOverflows() uint64 {
	stats, err := s.listener.conn.GetsockoptTpacketStats(unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return 0
	}
	return uint64(stats.Drops)
}
