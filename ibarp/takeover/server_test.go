package takeover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// A server is one Keeper's Fabric and Kernel. Once it has crashed, it has no effect on the world.
type server struct {
	*world
	keeper *Keeper
	end    func()
}

// ifAlive acts on the world under its lock, unless the server has crashed.
func (s *server) ifAlive(act func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server == s {
		act()
	}
}

func (s *server) Keep(_ []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error) {
	s.ifAlive(func() {
		s.counts.kernelCalls++
		if s.brokenKernel {
			err = errors.New("broken")
			return
		}
		before := s.heldCopies()
		clear(s.copies)
		for _, cp := range wanted {
			if cp.On == s.refusing {
				refused = append(refused, cp)
				err = errors.New("refused")
				continue
			}
			s.copies[cp] = time.Now().Add(hw.CopyLifetime)
			if !slices.Contains(before, cp) {
				s.counts.copiesMade++
			}
		}
		if !slices.Equal(before, s.heldCopies()) {
			s.report()
		}
	})
	return refused, err
}

// kernelReply returns the reply of the rival's kernel, as Linux lays it out.
func kernelReply(ip netip.Addr, asker hw.Addr, askerIP netip.Addr) []byte {
	sender, target := rivalAddr.Bytes(), asker.Bytes()
	return slices.Concat([]byte{0, 32, 8, 0, hw.AddrLen, 4, 0, 2}, sender[:], ip.AsSlice(), target[:], askerIP.AsSlice())
}

func (s *server) Send(from hw.InterfaceID, _ hw.Addr, arp []byte) error {
	var m wire.Message
	if err := m.Decode(arp); err != nil {
		s.t.Errorf("sent a bad packet: %v", err)
		return err
	}
	reply := func(ip, askerIP netip.Addr) func() {
		packet := hw.Packet{Interface: from, Delivery: hw.Unicast, ARP: kernelReply(ip, m.Sender, askerIP)}
		return func() { s.keeper.Received(packet) }
	}
	s.ifAlive(func() {
		s.broadcast(s.interfaces[from-1], arp)
		if m.Kind != wire.Announcement {
			ip := m.Questions[0].IP
			s.probe(ip, reply(ip, netip.IPv4Unspecified()))
			return
		}
		s.announce(from, m.SenderIP, m.Sender)
		if s.proxyARP {
			time.AfterFunc(time.Millisecond, reply(m.SenderIP, m.SenderIP))
		}
	})
	return nil
}

func (s *server) Solicit(from hw.InterfaceID, ip netip.Addr) error {
	answer := func() { s.keeper.NeighbourAnswered(hw.Neighbour{Interface: from, IP: ip, Addr: rivalAddr}) }
	s.ifAlive(func() { s.probe(ip, answer) })
	return nil
}

func (s *server) Advertise(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) error {
	s.ifAlive(func() { s.announce(from, ip, holder) })
	return nil
}

// probe calls answer if a rival has the IP. The caller holds w.mu.
func (w *world) probe(ip netip.Addr, answer func()) {
	w.counts.packets++
	if w.lostProbes > 0 {
		w.lostProbes--
		return
	}
	if delay, ok := w.rivals[ip]; ok {
		time.AfterFunc(delay, answer)
	}
}

// announce tells the peers on a link's rail who has an IP. The caller holds w.mu.
func (w *world) announce(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) {
	w.counts.packets++
	if i := w.interfaces[from-1]; i.Up() {
		w.believed[ipOnRail{i.rail, addressKey{i.PKey, ip}}] = holder
	}
}

func (s *server) IsLocal(addr hw.Addr) bool {
	return slices.ContainsFunc(s.interfaces, func(i *cabled) bool { return i.Addr.Same(addr) })
}

// QueryLID gives the SM of each rail a port of its own.
func (s *server) QueryLID(_ context.Context, from hw.PortID, _ hw.LID) (hw.NodeRecord, error) {
	var record hw.NodeRecord
	s.ifAlive(func() {
		for _, i := range s.interfaces {
			if i.Port.ID == from && i.rail != unplugged && !s.silentSA {
				// A new LID stands for a new SM.
				record.GUID = 0x5000 + hw.GUID(i.rail) + hw.GUID(i.Port.SMLID-1)<<8
			}
		}
	})
	if record.GUID == 0 {
		return record, hw.ErrSASilent
	}
	return record, nil
}
