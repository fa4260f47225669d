package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

var be = binary.BigEndian

// Append appends the packet. It stays within MaxSent if the record comes
// from Split and the questions fit Room.
func (m *Message) Append(b []byte) []byte {
	targetIP, questions := m.target()
	op, addrLen, sender := uint16(opReply), hw.AddrLen, m.Sender
	if m.Kind == Request || m.Kind == Announcement && !m.Extended {
		op = opRequest
	}
	if m.Extended {
		addrLen = extendedAddrLen
		sender.Flags |= hw.FlagAware
	}

	b = be.AppendUint16(b, hardwareInfiniBand)
	b = be.AppendUint16(b, protocolIPv4)
	b = append(b, byte(addrLen), ipv4Len)
	b = be.AppendUint16(b, op)
	b = appendAddr(b, sender)
	if m.Extended {
		b = be.AppendUint64(b, uint64(m.GUID))
	}
	b = appendIPv4(b, m.SenderIP)
	b = append(b, make([]byte, addrLen)...)
	b = appendIPv4(b, targetIP)
	if !m.Extended {
		return b
	}
	b = m.appendHeader(append(b, version))
	return appendQuestions(m.Record.append(b), questions)
}

// target returns the body's target IP, and the questions that are left for fields.
func (m *Message) target() (netip.Addr, []Question) {
	switch {
	case m.Kind == Announcement:
		return m.SenderIP, nil
	case len(m.Questions) > 0 && m.Questions[0].IP.Is4():
		return m.Questions[0].IP, m.Questions[1:]
	}
	return netip.Addr{}, m.Questions
}

func (m *Message) appendHeader(b []byte) []byte {
	flags := byte(flagAlwaysSet)
	switch m.Kind {
	case Announcement:
		flags |= flagAnnouncement
	case Goodbye:
		flags |= flagGoodbye
	case Request, Reply:
	}
	if m.Unprompted {
		flags |= flagUnprompted
	}
	if m.Uneven {
		flags |= flagUneven
	}
	b = appendHead(b, fieldHeader, headerLen)
	b = be.AppendUint64(b, uint64(m.Record.Incarnation))
	b = be.AppendUint32(b, uint32(m.Record.Sequence))
	b = be.AppendUint16(b, m.Serial)
	return append(b, m.Part, m.Parts, flags)
}

func (r *Record) append(b []byte) []byte {
	if r.Name != "" {
		b = append(appendHead(b, fieldName, len(r.Name)), r.Name...)
	}
	b = appendList(b, fieldDownPorts, r.DownPorts, func(hw.GUID) bool { return true },
		func(b []byte, port hw.GUID) []byte { return be.AppendUint64(b, uint64(port)) })
	for i := range r.Endpoints {
		b = r.Endpoints[i].append(b)
	}
	return b
}

func (e *Endpoint) append(b []byte) []byte {
	var state byte
	if e.Up {
		state = stateUp
	}
	if e.Virtual {
		state |= stateVirtual
	}
	if e.Guest {
		state |= stateGuest
	}
	if e.StandIn {
		state |= stateStandIn
	}
	if e.Bare {
		state |= stateBare
	}
	b = appendAddr(appendHead(b, fieldEndpoint, endpointLen+e.deviceLen()), e.Addr)
	b = be.AppendUint16(b, uint16(e.LID))
	b = be.AppendUint16(b, uint16(e.MTU))
	b = be.AppendUint32(b, uint32(e.Rate))
	b = append(b, e.LMC, state)
	if e.deviceLen() > 0 {
		b = append(append(b, e.Device.Number, byte(len(e.Device.Device))), e.Device.Device...)
	}
	b = appendList(b, fieldIPv4s, e.IPs, netip.Addr.Is4, appendIPv4)
	b = appendList(b, fieldIPv6s, e.IPs, netip.Addr.Is6, appendIPv6)
	for _, s := range e.Services {
		b = appendHead(b, fieldService, serviceLen+len(s.Name))
		b = be.AppendUint16(b, s.Port)
		b = be.AppendUint32(b, uint32(s.QPN))
		b = be.AppendUint32(b, uint32(s.QKey))
		b = append(b, s.Name...)
	}
	return b
}

// deviceLen is that of the port's number and its device's name, which the release skips.
func (e *Endpoint) deviceLen() int {
	if e.Device.Device == "" || len(e.Device.Device) > maxDeviceName {
		return 0
	}
	return 2 + len(e.Device.Device)
}

func appendQuestions(b []byte, questions []Question) []byte {
	b = appendList(b, fieldAskIPv4s, questions, func(q Question) bool { return q.IP.Is4() },
		func(b []byte, q Question) []byte { return appendIPv4(b, q.IP) })
	b = appendList(b, fieldAskIPv6s, questions, func(q Question) bool { return q.IP.Is6() },
		func(b []byte, q Question) []byte { return appendIPv6(b, q.IP) })
	b = appendList(b, fieldAskGUIDs, questions, func(q Question) bool { return q.GUID != 0 },
		func(b []byte, q Question) []byte { return be.AppendUint64(b, uint64(q.GUID)) })
	b = appendList(b, fieldAskServices, questions, func(q Question) bool { return q.Service != "" },
		func(b []byte, q Question) []byte { return append(append(b, byte(len(q.Service))), q.Service...) })
	return appendList(b, fieldAskNames, questions, func(q Question) bool { return q.Name != "" },
		func(b []byte, q Question) []byte { return append(append(b, byte(len(q.Name))), q.Name...) })
}

// appendList appends one field with the items that belong in it, if any do.
func appendList[T netip.Addr | hw.GUID | Question](b []byte, t fieldType, items []T, belongs func(T) bool, add func([]byte, T) []byte) []byte {
	if !slices.ContainsFunc(items, belongs) {
		return b
	}
	b = appendHead(b, t, 0)
	start := len(b)
	for _, item := range items {
		if belongs(item) {
			b = add(b, item)
		}
	}
	be.PutUint16(b[start-2:], uint16(len(b)-start))
	return b
}

func appendHead(b []byte, t fieldType, length int) []byte {
	return be.AppendUint16(append(b, byte(t)), uint16(length))
}

func appendAddr(b []byte, a hw.Addr) []byte {
	raw := a.Bytes()
	return append(b, raw[:]...)
}

func appendIPv4(b []byte, ip netip.Addr) []byte {
	var raw [ipv4Len]byte
	if ip.Is4() {
		raw = ip.As4()
	}
	return append(b, raw[:]...)
}

func appendIPv6(b []byte, ip netip.Addr) []byte {
	raw := ip.As16()
	return append(b, raw[:]...)
}
