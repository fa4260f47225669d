package rig

import (
	"bytes"
	"encoding/binary"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// linkHeaderLen covers what a raw socket on IPoIB puts before a packet: an address and ipoibHeader.
const linkHeaderLen = 24

// ipoibHeader holds ARP's EtherType and two reserved bytes.
const ipoibHeader = "\x08\x06\x00\x00"

// ExtendedGroup is the IPv4 group that IPoIB maps to the multicast group of aware nodes.
const ExtendedGroup = "239.255.73.66"

// An ARP is a packet's bytes, from the hardware type on.
type ARP []byte

// The layout of an ARP packet. The sender's hardware address and IP follow the header, and then the target's.
const (
	addressLenOffset = 4
	opcodeOffset     = 7 // of the low byte
	arpHeaderLen     = 8
	senderGIDOffset  = arpHeaderLen + 4 // after the flags and the QPN

	opcodeRequest      = 1
	extendedAddressLen = 28
)

// AddressLen returns the length of the packet's hardware addresses.
func (p ARP) AddressLen() int { return int(p[addressLenOffset]) }

// Extended reports whether the packet has the long hardware addresses that only aware nodes read.
func (p ARP) Extended() bool { return p.AddressLen() == extendedAddressLen }

// Asks reports whether the packet is a request for this IPv4 address.
func (p ARP) Asks(ip string) bool {
	offset := arpHeaderLen + 2*p.AddressLen() + net.IPv4len
	target := net.IP(p[offset : offset+net.IPv4len])
	return p[opcodeOffset] == opcodeRequest && target.Equal(net.ParseIP(ip))
}

// A Tap is a packet socket for ARP on an interface.
type Tap struct {
	link   *Interface
	socket *os.File

	mu       sync.Mutex
	received []ARP
	// awaited, if it is set, is called with each packet until it returns true.
	awaited func(ARP) bool
}

// Tap starts to record the ARP packets that the interface receives.
func (i *Interface) Tap() *Tap {
	t := i.host.t
	t.Helper()
	tap := &Tap{link: i}
	Must(t, i.host.inside(tap.open))
	var reader sync.WaitGroup
	reader.Go(tap.record)
	t.Cleanup(func() {
		Must(t, tap.socket.Close())
		reader.Wait()
	})
	return tap
}

func (t *Tap) open() error {
	link, err := net.InterfaceByName(t.link.Name)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	t.socket = os.NewFile(uintptr(fd), "tap")
	inNetworkOrder := binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)
	protocol := binary.NativeEndian.Uint16(inNetworkOrder)
	return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: protocol, Ifindex: link.Index})
}

func (t *Tap) record() {
	frame := make([]byte, 4096)
	for {
		n, err := t.socket.Read(frame)
		if err != nil {
			return
		}
		t.add(slices.Clone(frame[linkHeaderLen:n]))
	}
}

func (t *Tap) add(packet ARP) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.received = append(t.received, packet)
	if t.awaited == nil {
		return
	}
	arrived := t.awaited(packet)
	if arrived {
		t.awaited = nil
	}
}

// Packets returns what has been received so far.
func (t *Tap) Packets() []ARP {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.received)
}

// NextAnnouncement returns a channel that gets the time of a port's next gratuitous ARP for an IPv4 address.
func (t *Tap) NextAnnouncement(ip string, from Port) <-chan time.Time {
	heard := make(chan time.Time, 1)
	sender := append(from.gid().AsSlice(), net.ParseIP(ip).To4()...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaited = func(p ARP) bool {
		if !p.Asks(ip) || !bytes.HasPrefix(p[senderGIDOffset:], sender) {
			return false
		}
		heard <- time.Now()
		return true
	}
	return heard
}

// Broadcast sends a packet to the default partition's broadcast group.
func (t *Tap) Broadcast(packet ARP) {
	t.link.host.t.Helper()
	const broadcastAddress = "\x00\xff\xff\xff\xff\x12\x40\x1b\xff\xff\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff"
	_, err := t.socket.Write(append([]byte(broadcastAddress+ipoibHeader), packet...))
	Must(t.link.host.t, err)
}

// Pcap returns packets as a capture file of link type IPoIB.
func Pcap(packets []ARP) []byte {
	const (
		magic          = 0xa1b2c3d4
		version        = 2 | 4<<16 // 2.4
		snapLength     = 65535
		linkTypeIPoIB  = 242
		routeHeaderLen = 40
	)
	file := appendWords(nil, magic, version, 0, 0, snapLength, linkTypeIPoIB)
	for _, packet := range packets {
		frame := slices.Concat(make([]byte, routeHeaderLen), []byte(ipoibHeader), packet)
		length := uint32(len(frame))
		file = appendWords(file, 0, 0, length, length) // the time, the captured length and the real one
		file = append(file, frame...)
	}
	return file
}

func appendWords(file []byte, words ...uint32) []byte {
	for _, word := range words {
		file = binary.LittleEndian.AppendUint32(file, word)
	}
	return file
}
