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

// linkHeaderLen covers what a raw socket on IPoIB puts before a packet: an address and the EtherType.
const linkHeaderLen = 24

// ExtendedGroup is the IPv4 group that aware nodes' group is the image of.
const ExtendedGroup = "239.255.73.66"

// An ARP is a packet's bytes, from the hardware type on.
type ARP []byte

// AddressLen returns the length of its hardware addresses.
func (p ARP) AddressLen() int { return int(p[4]) }

// Extended reports whether its hardware addresses have 28 bytes.
func (p ARP) Extended() bool { return p.AddressLen() == 28 }

// Asks reports whether it is a request for this IPv4 address.
func (p ARP) Asks(ip string) bool {
	target := 8 + 2*p.AddressLen() + 4
	return p[7] == 1 && net.IP(p[target:target+4]).Equal(net.ParseIP(ip))
}

// A Tap is a packet socket for ARP on an interface.
type Tap struct {
	link   *Interface
	socket *os.File

	mu       sync.Mutex
	received []ARP
	// awaited sees each packet until it returns true.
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
	protocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))
	return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: protocol, Ifindex: link.Index})
}

func (t *Tap) record() {
	frame := make([]byte, 4096)
	for {
		n, err := t.socket.Read(frame)
		if err != nil {
			return
		}
		t.mu.Lock()
		t.received = append(t.received, slices.Clone(frame[linkHeaderLen:n]))
		if t.awaited != nil && t.awaited(frame[linkHeaderLen:n]) {
			t.awaited = nil
		}
		t.mu.Unlock()
	}
}

// Packets returns what has been received so far.
func (t *Tap) Packets() []ARP {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.received)
}

// NextAnnouncement reports when a port next says, unasked, that it has an IPv4 address.
func (t *Tap) NextAnnouncement(ip string, from Port) <-chan time.Time {
	heard, sender := make(chan time.Time, 1), append(from.gid().AsSlice(), net.ParseIP(ip).To4()...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaited = func(p ARP) bool {
		const senderGID = 12
		if !p.Asks(ip) || !bytes.HasPrefix(p[senderGID:], sender) {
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
	const header = "\x00\xff\xff\xff\xff\x12\x40\x1b\xff\xff\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff" + "\x08\x06\x00\x00"
	_, err := t.socket.Write(append([]byte(header), packet...))
	Must(t.link.host.t, err)
}

// Pcap returns packets as a capture file of link type IPoIB.
func Pcap(packets []ARP) []byte {
	const (
		magic, version, snapLength, linkTypeIPoIB = 0xa1b2c3d4, 2 | 4<<16, 65535, 242
		routeHeaderLen                            = 40
	)
	words := func(file []byte, values ...uint32) []byte {
		for _, value := range values {
			file = binary.LittleEndian.AppendUint32(file, value)
		}
		return file
	}
	file := words(nil, magic, version, 0, 0, snapLength, linkTypeIPoIB)
	for _, packet := range packets {
		frame := slices.Concat(make([]byte, routeHeaderLen), []byte{0x08, 0x06, 0, 0}, packet)
		file = append(words(file, 0, 0, uint32(len(frame)), uint32(len(frame))), frame...)
	}
	return file
}
