package wire

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Decode fails with one of these.
var (
	ErrMalformed = errors.New("malformed ARP")
	ErrVersion   = errors.New("unknown version of extended ARP")
)

func malformed(what string) error { return fmt.Errorf("%w: %s", ErrMalformed, what) }

// Decode reads a packet into the message, whose slices it reuses. It keeps none of the packet's bytes.
func (m *Message) Decode(packet []byte) error {
	*m = Message{Questions: m.Questions[:0], Record: Record{Endpoints: m.Record.Endpoints[:0]}}
	if err := m.decodeBody(packet); err != nil {
		return err
	}
	if !m.Extended {
		return nil
	}
	return m.decodeExtension(packet[extendedBodyLen:])
}

func isIPv4OverInfiniBand(packet []byte) bool {
	if len(packet) < fixedLen {
		return false
	}
	hardware := bigEndian.Uint16(packet)
	protocol := bigEndian.Uint16(packet[2:])
	protocolLen := packet[5]
	return hardware == hardwareInfiniBand && protocol == protocolIPv4 && protocolLen == ipv4Len
}

func (m *Message) decodeBody(packet []byte) error {
	if !isIPv4OverInfiniBand(packet) {
		return malformed("not for IPv4 over InfiniBand")
	}
	addrLen := int(packet[4])
	opcode := bigEndian.Uint16(packet[6:])
	body := packet[fixedLen:]
	m.Extended = addrLen == extendedAddrLen
	switch {
	case addrLen != hw.AddrLen && addrLen != extendedAddrLen:
		return malformed("hardware address length")
	case opcode != opRequest && opcode != opReply:
		return malformed("opcode")
	case len(body) < 2*(addrLen+ipv4Len):
		return malformed("packet too short")
	case m.Extended && len(packet) > hw.MaxARPLen:
		return malformed("packet too long")
	}

	m.Sender = hw.AddrFrom([hw.AddrLen]byte(body))
	m.SenderIP = ipv4At(body[addrLen:])
	if !UsableAddr(m.Sender) || m.SenderIP.IsValid() && !UsableIP(m.SenderIP) {
		return malformed("sender")
	}
	if m.Extended {
		m.GUID = guidAt(body[hw.AddrLen:])
	}

	targetIP := ipv4At(body[2*addrLen+ipv4Len:])
	isGratuitous := !m.Extended && targetIP.IsValid() && targetIP == m.SenderIP
	switch {
	case isGratuitous:
		m.Kind = Announcement
	case opcode == opReply:
		m.Kind = Reply
	case targetIP.IsValid():
		m.Questions = append(m.Questions, query.Target{IP: targetIP})
	}
	return nil
}

// decodeExtension reads what follows the body of an extended message.
func (m *Message) decodeExtension(b []byte) error {
	if len(b) == 0 {
		return malformed("no version")
	}
	if b[0] != version {
		return ErrVersion
	}
	// A zero byte ends the fields, so that padding does no harm.
	fields := b[1:]
	for len(fields) > 0 && fieldType(fields[0]) != fieldEnd {
		if len(fields) < fieldHeadLen {
			return malformed("field length")
		}
		t := fieldType(fields[0])
		end := fieldHeadLen + int(bigEndian.Uint16(fields[1:]))
		if len(fields) < end {
			return malformed("field length")
		}
		if ok := m.decodeField(t, fields[fieldHeadLen:end]); !ok {
			return malformed(fmt.Sprintf("field of type %d", t))
		}
		fields = fields[end:]
	}
	if m.Record.Incarnation == 0 || m.Part >= m.Parts || !m.Record.withinLimits() {
		return malformed("record")
	}
	if m.Kind != Request {
		m.Questions = m.Questions[:0]
	}
	return nil
}

// decodeField reports whether the field is well formed. It skips a field of an unknown type.
func (m *Message) decodeField(t fieldType, value []byte) bool {
	endpoint := m.Record.lastEndpoint()
	switch t {
	case fieldHeader:
		return m.decodeHeader(value)
	case fieldName:
		m.Record.Name = string(value)
		return query.ValidName(m.Record.Name)
	case fieldEndpoint:
		return m.Record.decodeEndpoint(value)
	case fieldIPv4s:
		return endpoint != nil && endpoint.decodeIPs(value, ipv4Len)
	case fieldIPv6s:
		return endpoint != nil && endpoint.decodeIPs(value, ipv6Len)
	case fieldService:
		return endpoint != nil && endpoint.decodeService(value)
	case fieldDownPorts:
		return m.Record.decodeDownPorts(value)
	case fieldReports:
		return m.decodeReports(value)
	case fieldAskIPv4s:
		return m.decodeAskedIPs(value, ipv4Len)
	case fieldAskIPv6s:
		return m.decodeAskedIPs(value, ipv6Len)
	case fieldAskGUIDs:
		return m.decodeAskedGUIDs(value)
	case fieldAskNames, fieldAskServices:
		return m.decodeAskedNames(t, value)
	}
	return true
}

func (m *Message) decodeHeader(b []byte) bool {
	if len(b) < shortHeaderLen {
		return false
	}
	if len(b) >= headerLen {
		milliseconds := min(bigEndian.Uint64(b[shortHeaderLen:]), maxClaimMilliseconds)
		m.ClaimAge = time.Duration(milliseconds) * time.Millisecond
	}
	m.Record.Incarnation = Incarnation(bigEndian.Uint64(b))
	m.Record.Sequence = Sequence(bigEndian.Uint32(b[8:]))
	m.Serial = bigEndian.Uint16(b[12:])
	m.Part = b[14]
	m.Parts = b[15]

	flags := bitSet(b[16])
	m.Unprompted = flags.has(flagUnprompted)
	m.EarlyRetry = flags.has(flagEarlyRetry)
	m.Junior = flags.has(flagJunior)
	switch {
	case flags.has(flagGoodbye):
		m.Kind = Goodbye
	case flags.has(flagAnnouncement):
		m.Kind = Announcement
	}
	return true
}

func (r *Record) decodeEndpoint(b []byte) bool {
	if len(b) < endpointLen {
		return false
	}
	// The slot may hold an endpoint of an earlier message, whose memory is reused.
	count := len(r.Endpoints) + 1
	r.Endpoints = slices.Grow(r.Endpoints, 1)[:count]
	e := r.lastEndpoint()

	state := bitSet(b[29])
	*e = Endpoint{
		Addr:     hw.AddrFrom([hw.AddrLen]byte(b)),
		LID:      hw.LID(bigEndian.Uint16(b[20:])),
		MTU:      hw.MTU(bigEndian.Uint16(b[22:])),
		Rate:     hw.Rate(bigEndian.Uint32(b[24:])),
		LMC:      b[28],
		Up:       state.has(stateUp),
		Guest:    state.has(stateGuest),
		StandIn:  state.has(stateStandIn),
		Virtual:  state.has(stateVirtual),
		Device:   decodeDevice(b[endpointLen:], e.Device.Device),
		IPs:      e.IPs[:0],
		Services: e.Services[:0],
	}
	e.Bare = state.has(stateBare) && !e.Up && e.LID.IsUnicast()
	e.Link.IsWaiting = state.has(stateWaiting) && !e.IsActive()
	deviceEnd := endpointLen + 2 + len(e.Device.Device)
	if e.Device.Device != "" && len(b) >= deviceEnd+downsLen {
		e.Link.Downs = bigEndian.Uint16(b[deviceEnd:])
	}
	if e.Up && !e.LID.IsUnicast() {
		return false
	}
	return UsableAddr(e.Addr)
}

// decodeDevice returns the zero PortID if the bytes hold none. Most hosts name their
// devices alike, so it reuses the last name if it can, and seldom allocates.
func decodeDevice(b []byte, lastName string) hw.PortID {
	if len(b) < 2 {
		return hw.PortID{}
	}
	number := b[0]
	length := int(b[1])
	if length == 0 || length > maxDeviceName || len(b) < 2+length {
		return hw.PortID{}
	}
	name := b[2 : 2+length]
	if string(name) == lastName {
		return hw.PortID{Device: lastName, Number: number}
	}
	return hw.PortID{Device: string(name), Number: number}
}

func (e *Endpoint) decodeIPs(b []byte, size int) bool {
	for raw := range slices.Chunk(b, size) {
		ip, _ := netip.AddrFromSlice(raw)
		if UsableIP(ip) {
			e.IPs = append(e.IPs, ip)
		}
	}
	return len(b)%size == 0
}

func (e *Endpoint) decodeService(b []byte) bool {
	if len(b) < serviceLen {
		return false
	}
	service := query.Service{
		Port: bigEndian.Uint16(b),
		QPN:  hw.QPN(bigEndian.Uint32(b[2:])),
		QKey: hw.QKey(bigEndian.Uint32(b[6:])),
		Name: string(b[serviceLen:]),
	}
	e.Services = append(e.Services, service)
	return service.Valid()
}

func (r *Record) decodeDownPorts(b []byte) bool {
	if len(b)%guidLen != 0 {
		return false
	}
	for raw := range slices.Chunk(b, guidLen) {
		r.DownPorts = append(r.DownPorts, guidAt(raw))
	}
	return true
}

func (m *Message) decodeReports(b []byte) bool {
	if len(b)%ReportSize != 0 {
		return false
	}
	for raw := range slices.Chunk(b, ReportSize) {
		m.Reports = append(m.Reports, hw.Trap{Port: guidAt(raw), InService: bitSet(raw[guidLen]).has(stateUp)})
	}
	return true
}

func (m *Message) decodeAskedIPs(b []byte, size int) bool {
	for raw := range slices.Chunk(b, size) {
		ip, _ := netip.AddrFromSlice(raw)
		if UsableIP(ip) {
			m.Questions = append(m.Questions, query.Target{IP: ip})
		}
	}
	return len(b)%size == 0
}

func (m *Message) decodeAskedGUIDs(b []byte) bool {
	if len(b)%guidLen != 0 {
		return false
	}
	for raw := range slices.Chunk(b, guidLen) {
		if guid := guidAt(raw); guid != 0 {
			m.Questions = append(m.Questions, query.Target{GUID: guid})
		}
	}
	return true
}

// decodeAskedNames reads a list of host names or of services, each after a length byte.
func (m *Message) decodeAskedNames(list fieldType, b []byte) bool {
	rest := string(b) // All the names share this one allocation.
	for rest != "" {
		end := 1 + int(rest[0])
		if end > len(rest) {
			return false
		}
		name := rest[1:end]
		switch {
		case list == fieldAskNames && query.ValidName(name):
			m.Questions = append(m.Questions, query.Target{Name: name})
		case list == fieldAskServices && query.ValidService(name):
			m.Questions = append(m.Questions, query.Target{Pool: name})
		default:
			return false
		}
		rest = rest[end:]
	}
	return true
}

func guidAt(b []byte) hw.GUID { return hw.GUID(bigEndian.Uint64(b)) }

// ipv4At reads an address, and leaves 0.0.0.0 unset.
func ipv4At(b []byte) netip.Addr {
	ip := netip.AddrFrom4([ipv4Len]byte(b))
	if ip.IsUnspecified() {
		return netip.Addr{}
	}
	return ip
}
