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

// An arpSocket carries the ARP of one interface, and keeps it in a group.
type arpSocket struct {
	listener, multicast rawSocket
	id                  hw.InterfaceID
	// unicast is apart, since IPoIB holds on to the packets for a port that has no path.
	// They stay charged to their socket, and in the end it takes no more.
	unicast atomic.Pointer[rawSocket]
	clogged atomic.Bool
}

func openARP(id hw.InterfaceID, group hw.Addr) (s *arpSocket, err error) {
	s = &arpSocket{id: id}
	if s.listener, err = listenARP(id); err != nil {
		return nil, err
	}
	if err = join(s.listener.conn, id, group); err != nil {
		s.listener.close()
		return nil, fmt.Errorf("joining the extended group: %w", err)
	}
	if s.multicast, err = openSender(); err != nil {
		s.listener.close()
		return nil, err
	}
	if err = s.renewUnicast(); err != nil {
		s.listener.close()
		s.multicast.close()
		return nil, err
	}
	return s, nil
}

// listenARP has the kernel cut off the link header, whose length is the driver's
// choice: Omni-Path's gives unicast another than multicast.
func listenARP(id hw.InterfaceID) (rawSocket, error) {
	// With no protocol, the socket hears nothing until it is bound.
	return openSocket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, func(conn *socket.Conn) error {
		return errors.Join(conn.SetReadBuffer(receiveBuffer), conn.Bind(arpEndpoint(id)))
	})
}

// renewUnicast is not for senders to call, whose threads may be in another network namespace.
func (s *arpSocket) renewUnicast() error {
	fresh, err := openSender()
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
	name, _ := s.listener.conn.Getsockname()
	local, ok := name.(*unix.SockaddrLinklayer)
	return ok && local.Ifindex == int(s.id)
}

func (s *arpSocket) send(to hw.Addr, arp []byte) error {
	frame := make([]byte, frameHeaderLen+len(arp))
	*(*[hw.AddrLen]byte)(frame) = to.Bytes()
	binary.BigEndian.PutUint16(frame[hw.AddrLen:], unix.ETH_P_ARP)
	copy(frame[frameHeaderLen:], arp)
	if to.IsMulticast() {
		return s.multicast.sendTo(frame, arpEndpoint(s.id))
	}
	err := s.unicast.Load().sendTo(frame, arpEndpoint(s.id))
	if errors.Is(err, unix.EAGAIN) {
		s.clogged.Store(true)
	}
	return err
}

func (s *arpSocket) close() {
	s.listener.close()
	s.multicast.close()
	s.unicast.Load().close()
}

// read delivers packets until the socket is closed.
func (s *arpSocket) read(drops tally, deliver func(hw.Packet)) {
	buffer := make([]byte, hw.MaxARPLen)
	for {
		d, ok := s.listener.receive(buffer, nil)
		if !ok {
			return
		}
		if delivery, ok := deliveryOf(d.from); ok && !d.truncated {
			deliver(hw.Packet{Interface: s.id, Delivery: delivery, ARP: d.data})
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
	stats, err := s.listener.conn.GetsockoptTpacketStats(unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return 0
	}
	return uint64(stats.Drops)
}
