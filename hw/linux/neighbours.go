package linux

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// neighbourBuffer holds a few thousand changes. The kernel cuts it to net.core.rmem_max.
	neighbourBuffer = 4 << 20
	// relistPause keeps a table that changes faster than it is read from being listed without a break.
	relistPause = 100 * time.Millisecond

	// usableStates are those in which the kernel uses an entry's address. It calls them NUD_VALID.
	usableStates = fixedStates | unix.NUD_REACHABLE | unix.NUD_STALE | unix.NUD_DELAY | unix.NUD_PROBE
	// fixedStates are those in which no packet changes an entry.
	fixedStates = unix.NUD_PERMANENT | unix.NUD_NOARP
	// activeStates are those of an entry that the kernel has lately confirmed, or is checking.
	activeStates = unix.NUD_REACHABLE | unix.NUD_DELAY | unix.NUD_PROBE
)

var _ hw.NeighbourTable = (*Host)(nil)

// WatchNeighbours implements hw.NeighbourTable. It needs no privileges. An entry with no address does
// not show its type of link, so the observer is also told of those on other interfaces than IPoIB's.
func (h *Host) WatchNeighbours(ctx context.Context, o hw.NeighbourObserver) error {
	for {
		err := followNeighbours(ctx, o)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("reading the neighbour table: %w", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(relistPause):
		}
	}
}

// followNeighbours lists the table, and then reports its changes until it fails. If the socket overflows, the
// error is ENOBUFS. The socket is then of no use, since the changes that wait in it are older than a new list.
func followNeighbours(ctx context.Context, o hw.NeighbourObserver) error {
	// The socket opens before the listing, so that no change falls between the two.
	events, err := dialRoute(unix.RTMGRP_NEIGH)
	if err != nil {
		return err
	}
	defer events.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = events.Close() })
	defer stopWatching()
	if err := events.SetReadBuffer(neighbourBuffer); err != nil {
		return err
	}

	all, err := listNeighbours()
	if err != nil {
		return err
	}
	o.NeighboursListed(all)
	for {
		messages, err := events.Receive()
		if err != nil {
			return err
		}
		for _, m := range messages {
			reportNeighbour(m, o)
		}
	}
}

func reportNeighbour(m netlink.Message, o hw.NeighbourObserver) {
	entry, ok := parseNeighbour(m)
	switch {
	case !ok:
	case m.Header.Type == unix.RTM_GETNEIGH:
		o.NeighbourWanted(entry.Interface, entry.IP)
	default:
		o.NeighbourChanged(entry)
	}
}

// listNeighbours returns the entries that have an address, or are ours.
func listNeighbours() ([]hw.NeighbourEntry, error) {
	conn, err := dialRoute(0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	messages, err := dump(conn, unix.RTM_GETNEIGH, unix.SizeofNdMsg)
	if err != nil {
		return nil, err
	}
	var all []hw.NeighbourEntry
	for _, m := range messages {
		if entry, ok := parseNeighbour(m); ok && (entry.HasAddr() || entry.Supplied) {
			all = append(all, entry)
		}
	}
	return all, nil
}

// parseNeighbour reads a message about an entry. It returns false for any other message, and
// for an entry whose address is not IPoIB's.
func parseNeighbour(m netlink.Message) (hw.NeighbourEntry, bool) {
	isGone := m.Header.Type == unix.RTM_DELNEIGH
	isEntry := isGone || m.Header.Type == unix.RTM_NEWNEIGH || m.Header.Type == unix.RTM_GETNEIGH
	header := decodeStruct[unix.NdMsg](m.Data)
	isIP := header.Family == unix.AF_INET || header.Family == unix.AF_INET6
	if !isEntry || !isIP || header.Flags&unix.NTF_PROXY != 0 {
		return hw.NeighbourEntry{}, false
	}

	entry := hw.NeighbourEntry{Interface: hw.InterfaceID(header.Ifindex)}
	var addr []byte
	var protocol uint8
	for _, attr := range parseAttributes(m.Data[unix.SizeofNdMsg:]) {
		switch attr.Type {
		case unix.NDA_DST:
			entry.IP, _ = netip.AddrFromSlice(attr.Data)
		case unix.NDA_LLADDR:
			addr = attr.Data
		case ndaProtocol:
			_, _ = binary.Decode(attr.Data, binary.NativeEndian, &protocol)
		}
	}
	isExternal := header.Flags&unix.NTF_EXT_LEARNED != 0
	isOurs := isExternal && protocol == neighbourProtocol
	if isGone || header.State&usableStates == 0 {
		entry.Supplied = isOurs && !isGone && header.State == unix.NUD_FAILED
		return entry, entry.IP.IsValid()
	}
	if len(addr) != hw.AddrLen {
		return hw.NeighbourEntry{}, false
	}
	entry.Addr = hw.AddrFrom([hw.AddrLen]byte(addr))
	isAnotherPrograms := isExternal && !isOurs
	entry.Permanent = header.State&fixedStates != 0 || isAnotherPrograms
	entry.Supplied = isOurs && !entry.Permanent
	entry.InUse = header.State&activeStates != 0
	return entry, entry.IP.IsValid()
}

// SolicitAt implements hw.NeighbourTable. It uses the packet socket, because IP would send by the very entry that is in doubt.
func (h *Host) SolicitAt(from hw.InterfaceID, to hw.Addr, source, ip netip.Addr) error {
	if !source.Is6() {
		return fmt.Errorf("interface %d has no IPv6 address to ask from", from)
	}
	return h.sendNDP(from, ip, func(a *attachment) error {
		packet := packetToAllNodes(source, solicitation(ip, *a.addr.Load()))
		return h.sendFrame(a, to, unix.ETH_P_IPV6, packet)
	})
}

// packetToAllNodes puts a message of neighbour discovery in an IPv6 packet, and fills in its checksum.
//
// The packet is for all nodes even if its frame is for one port. To a solicitation for its own
// IP, Linux replies with no hardware address, and so would only confirm a wrong entry.
func packetToAllNodes(source netip.Addr, message []byte) []byte {
	const version, offChecksum = 6 << 4, 2
	length := binary.BigEndian.AppendUint16(nil, uint16(len(message)))
	addresses := slices.Concat(source.AsSlice(), netip.IPv6LinkLocalAllNodes().AsSlice())

	sum := internetChecksum(slices.Concat(addresses, length, []byte{0, unix.IPPROTO_ICMPV6}, message))
	binary.BigEndian.PutUint16(message[offChecksum:], sum)
	return slices.Concat([]byte{version, 0, 0, 0}, length, []byte{unix.IPPROTO_ICMPV6, onLinkHopLimit}, addresses, message)
}

// internetChecksum is that of RFC 1071, for an even number of bytes.
func internetChecksum(b []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(b, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
