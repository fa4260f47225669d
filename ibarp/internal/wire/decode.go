package wire

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Decode fails with one of these.
var (
	ErrMalformed = errors.New("malformed ARP")
	ErrVersion   = errors.New("unknown version of extended ARP")
)

func malformed(what string) error { return fmt.Errorf("%w: %s", ErrMalformed, what) }

// Decode reads a packet into m, reusing its slices. It keeps nothing of b.
func (m *Message) Decode(b []byte) error {
	*m = Message{Questions: m.Questions[:0], Record: Record{Endpoints: m.Record.Endpoints[:0]}}
	if len(b) < fixedLen || be.Uint16(b) != hardwareInfiniBand || be.Uint16(b[2:]) != protocolIPv4 || b[5] != ipv4Len {
		return malformed("not for IPv4 over InfiniBand")
	}
	addrLen, op, body := int(b[4]), be.Uint16(b[6:]), b[fixedLen:]
	m.Extended = addrLen == extendedAddrLen
	switch {
	case addrLen != hw.AddrLen && !m.Extended:
		return malformed("hardware address length")
	case op != opRequest && op != opReply:
		return malformed("opcode")
	case len(body) < 2*(addrLen+ipv4Len) || m.Extended && len(b) > hw.MaxARPLen:
		return malformed("packet length")
	}

	m.Sender = hw.AddrFrom([hw.AddrLen]byte(body))
	m.SenderIP = ipv4At(body[addrLen:])
	if !UsableAddr(m.Sender) || m.SenderIP.IsValid() && !UsableIP(m.SenderIP) {
		return malformed("sender")
	}
	switch targetIP := ipv4At(body[2*addrLen+ipv4Len:]); {
	case !m.Extended && targetIP.IsValid() && targetIP == m.SenderIP:
		m.Kind = Announcement
	case op == opReply:
		m.Kind = Reply
	case targetIP.IsValid():
		m.Questions = append(m.Questions, Question{IP: targetIP})
	}
	if !m.Extended {
		return nil
	}
	m.GUID = hw.GUID(be.Uint64(body[hw.AddrLen:]))
	return m.decodeFields(b[extendedBodyLen:])
}

func (m *Message) decodeFields(b []byte) error {
	if len(b) == 0 {
		return malformed("no version")
	}
	if b[0] != version {
		return ErrVersion
	}
	// Type 0 ends the list, so that padding does no harm.
	for b = b[1:]; len(b) > 0 && b[0] != 0; {
		if len(b) < fieldHeadLen || len(b) < fieldHeadLen+int(be.Uint16(b[1:])) {
			return malformed("field length")
		}
		end := fieldHeadLen + int(be.Uint16(b[1:]))
		if !m.decodeField(fieldType(b[0]), b[fieldHeadLen:end]) {
			return malformed(fmt.Sprintf("field of type %d", b[0]))
		}
		b = b[end:]
	}
	if m.Record.Incarnation == 0 || m.Part >= m.Parts || !m.Record.withinLimits() {
		return malformed("record")
	}
	if m.Kind != Request {
		m.Questions = m.Questions[:0]
	}
	return nil
}

func (m *Message) decodeField(t fieldType, value []byte) bool {
	switch t {
	case fieldHeader:
		return m.decodeHeader(value)
	case fieldName:
		m.Record.Name = string(value)
		return ValidName(m.Record.Name)
	case fieldEndpoint:
		return m.Record.decodeEndpoint(value)
	case fieldIPv4s, fieldIPv6s, fieldService:
		n := len(m.Record.Endpoints)
		return n > 0 && m.Record.Endpoints[n-1].decodeField(t, value)
	case fieldDownPorts:
		for ; len(value) >= guidLen; value = value[guidLen:] {
			m.Record.DownPorts = append(m.Record.DownPorts, hw.GUID(be.Uint64(value)))
		}
		return len(value) == 0
	case fieldAskIPv4s:
		return m.decodeQuestions(value, ipv4Len)
	case fieldAskIPv6s:
		return m.decodeQuestions(value, ipv6Len)
	case fieldAskGUIDs:
		return m.decodeQuestions(value, guidLen)
	case fieldAskNames:
		return m.decodeNames(value, func(name string) (Question, bool) { return Question{Name: name}, ValidName(name) })
	case fieldAskServices:
		return m.decodeNames(value, func(name string) (Question, bool) { return Question{Service: name}, ValidService(name) })
	}
	return true
}

func (m *Message) decodeHeader(b []byte) bool {
	if len(b) < headerLen {
		return false
	}
	m.Record.Incarnation = Incarnation(be.Uint64(b))
	m.Record.Sequence = Sequence(be.Uint32(b[8:]))
	m.Serial, m.Part, m.Parts = be.Uint16(b[12:]), b[14], b[15]
	m.Unprompted, m.Uneven = b[16]&flagUnprompted != 0, b[16]&flagUneven != 0
	switch flags := b[16]; {
	case flags&flagGoodbye != 0:
		m.Kind = Goodbye
	case flags&flagAnnouncement != 0:
		m.Kind = Announcement
	}
	return true
}

func (r *Record) decodeEndpoint(b []byte) bool {
	if len(b) < endpointLen {
		return false
	}
	n := len(r.Endpoints)
	r.Endpoints = slices.Grow(r.Endpoints, 1)[:n+1]
	e := &r.Endpoints[n]
	reused := e.Device.Device
	*e = Endpoint{
		Addr:     hw.AddrFrom([hw.AddrLen]byte(b)),
		LID:      hw.LID(be.Uint16(b[20:])),
		MTU:      hw.MTU(be.Uint16(b[22:])),
		Rate:     hw.Rate(be.Uint32(b[24:])),
		LMC:      b[28],
		Up:       b[29]&stateUp != 0,
		Guest:    b[29]&stateGuest != 0,
		StandIn:  b[29]&stateStandIn != 0,
		Virtual:  b[29]&stateVirtual != 0,
		IPs:      e.IPs[:0],
		Services: e.Services[:0],
	}
	e.Bare = b[29]&stateBare != 0 && !e.Up && e.LID.IsUnicast()
	if tail := b[endpointLen:]; len(tail) > 2 && tail[1] > 0 && tail[1] <= maxDeviceName && len(tail) >= 2+int(tail[1]) {
		// Most hosts name their devices alike, so this seldom allocates.
		if e.Device = (hw.PortID{Device: reused, Number: tail[0]}); reused != string(tail[2:2+tail[1]]) {
			e.Device.Device = string(tail[2 : 2+tail[1]])
		}
	}
	return UsableAddr(e.Addr) && (!e.Up || e.LID.IsUnicast())
}

func (e *Endpoint) decodeField(t fieldType, b []byte) bool {
	if t == fieldService {
		if len(b) < serviceLen {
			return false
		}
		s := Service{Port: be.Uint16(b), QPN: hw.QPN(be.Uint32(b[2:])), QKey: hw.QKey(be.Uint32(b[6:])), Name: string(b[serviceLen:])}
		e.Services = append(e.Services, s)
		return s.Valid()
	}
	size := ipv4Len
	if t == fieldIPv6s {
		size = ipv6Len
	}
	for ; len(b) >= size; b = b[size:] {
		if ip, _ := netip.AddrFromSlice(b[:size]); UsableIP(ip) {
			e.IPs = append(e.IPs, ip)
		}
	}
	return len(b) == 0
}

// decodeQuestions reads a list of IPs or of GUIDs, which their size tells apart.
func (m *Message) decodeQuestions(b []byte, size int) bool {
	for ; len(b) >= size; b = b[size:] {
		var q Question
		if size == guidLen {
			q.GUID = hw.GUID(be.Uint64(b))
		} else {
			q.IP, _ = netip.AddrFromSlice(b[:size])
		}
		if q.GUID != 0 || UsableIP(q.IP) {
			m.Questions = append(m.Questions, q)
		}
	}
	return len(b) == 0
}

func (m *Message) decodeNames(b []byte, questionFor func(string) (Question, bool)) bool {
	for rest := string(b); rest != ""; {
		end := 1 + int(rest[0])
		if end > len(rest) {
			return false
		}
		q, ok := questionFor(rest[1:end])
		if !ok {
			return false
		}
		m.Questions, rest = append(m.Questions, q), rest[end:]
	}
	return true
}

// ipv4At reads an address, and leaves 0.0.0.0 unset.
func ipv4At(b []byte) netip.Addr {
	if be.Uint32(b) == 0 {
		return netip.Addr{}
	}
	return netip.AddrFrom4([ipv4Len]byte(b))
}
