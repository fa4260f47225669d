package linux

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// This file reads the kernel's lists of sockets from /proc. Unlike sock_diag, they need no module.

const procNetDir = "proc/thread-self/net"

// The states in which a socket waits for peers, as /proc spells them.
const (
	tcpListening   = "0A"
	udpUnconnected = "07"
)

// socketListeners returns the addresses of the TCP and UDP sockets that wait for peers on one of some ports.
func (t tree) socketListeners(ports []uint16) ([]netip.AddrPort, error) {
	var found []netip.AddrPort
	for _, list := range []string{"tcp", "tcp6", "udp", "udp6"} {
		listeners, err := t.readListeners(list)
		kernelLacksIPv6 := errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(list, "6")
		if err != nil && !kernelLacksIPv6 {
			return nil, fmt.Errorf("listing sockets: %w", err)
		}
		found = append(found, listeners...)
	}
	return slices.DeleteFunc(found, func(addr netip.AddrPort) bool { return !slices.Contains(ports, addr.Port()) }), nil
}

func (t tree) readListeners(list string) ([]netip.AddrPort, error) {
	file, err := t.Open(procNetDir + "/" + list)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	isTCP := strings.HasPrefix(list, "tcp")
	var listeners []netip.AddrPort
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		addr, state, ok := parseSocket(lines.Text())
		if !ok {
			continue // It is the heading.
		}
		if isTCP && state != tcpListening {
			break // The listeners come first, and a server may have very many connections.
		}
		if isTCP || state == udpUnconnected {
			listeners = append(listeners, addr)
		}
	}
	return listeners, lines.Err()
}

// parseSocket reads a line that starts like "0: 0100007F:1D2F 00000000:0000 0A".
func parseSocket(line string) (local netip.AddrPort, state string, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 4 {
		return netip.AddrPort{}, "", false
	}
	ipText, portText, _ := strings.Cut(fields[1], ":")
	words, ipErr := hex.DecodeString(ipText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if ipErr != nil || portErr != nil || len(words)%4 != 0 {
		return netip.AddrPort{}, "", false
	}
	// The kernel prints the IP as 32-bit numbers of the machine's byte order.
	var raw []byte
	for word := range slices.Chunk(words, 4) {
		raw = binary.NativeEndian.AppendUint32(raw, binary.BigEndian.Uint32(word))
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), fields[3], ok
}
