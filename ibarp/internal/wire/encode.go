package wire

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Append appends the packet. It stays within MaxSent if the record comes
// from Split and the questions or the reports fit Room.
func (m *Message) Append(b []byte) []byte {
	targetIP, questions := m.target()
	b = m.appendBody(b, targetIP)
	if !m.Extended {
		return b
	}
	b = append(b, version)
	b = m.appendHeader(b)
	b = m.Record.append(b)
	b = appendReports(b, m.Reports)
	return appendQuestions(b, questions)
}

func appendReports(b []byte, reports []hw.Trap) []byte {
	if len(reports) == 0 {
		return b
	}
	b = appendHead(b, fieldReports, len(reports)*ReportSize)
	for _, report := range reports {
		var state bitSet
		state.setIf(report.InService, stateUp)
		b = appendGUID(b, report.Port)
		b = append(b, byte(state))
	}
	return b
}

// target returns the body's target IP, and the questions that are left for fields.
func (m *Message) target() (netip.Addr, []query.Target) {
	switch {
	case m.Kind == Announcement:
		return m.SenderIP, nil
	case len(m.Questions) > 0 && m.Questions[0].IP.Is4():
		return m.Questions[0].IP, m.Questions[1:]
	}
	return netip.Addr{}, m.Questions
}

func (m *Message) opcode() uint16 {
	isGratuitous := m.Kind == Announcement && !m.Extended
	if m.Kind == Request || isGratuitous {
		return opRequest
	}
	return opReply
}

func (m *Message) appendBody(b []byte, targetIP netip.Addr) []byte {
	addrLen, sender := hw.AddrLen, m.Sender
	if m.Extended {
		addrLen = extendedAddrLen
		sender.Flags |= hw.FlagAware
	}
	b = bigEndian.AppendUint16(b, hardwareInfiniBand)
	b = bigEndian.AppendUint16(b, protocolIPv4)
	b = append(b, byte(addrLen), ipv4Len)
	b = bigEndian.AppendUint16(b, m.opcode())

	b = appendAddr(b, sender)
	if m.Extended {
		b = appendGUID(b, m.GUID)
	}
	b = appendIPv4(b, m.SenderIP)
	b = append(b, make([]byte, addrLen)...)
	return appendIPv4(b, targetIP)
}

func (m *Message) appendHeader(b []byte) []byte {
	flags := flagAlwaysSet
	flags.setIf(m.Kind == Announcement, flagAnnouncement)
	flags.setIf(m.Kind == Goodbye, flagGoodbye)
	flags.setIf(m.Unprompted, flagUnprompted)
	flags.setIf(m.EarlyRetry, flagEarlyRetry)
	flags.setIf(m.Junior, flagJunior)

	length := headerLen
	if m.ClaimAge == 0 {
		length = shortHeaderLen
	}
	b = appendHead(b, fieldHeader, length)
	b = bigEndian.AppendUint64(b, uint64(m.Record.Incarnation))
	b = bigEndian.AppendUint32(b, uint32(m.Record.Sequence))
	b = bigEndian.AppendUint16(b, m.Serial)
	b = append(b, m.Part, m.Parts, byte(flags))
	if m.ClaimAge == 0 {
		return b
	}
	return bigEndian.AppendUint64(b, uint64(m.ClaimAge.Milliseconds()))
}

func (r *Record) append(b []byte) []byte {
	if r.Name != "" {
		b = appendHead(b, fieldName, len(r.Name))
		b = append(b, r.Name...)
	}
	if len(r.DownPorts) > 0 {
		b = appendHead(b, fieldDownPorts, len(r.DownPorts)*guidLen)
		for _, port := range r.DownPorts {
			b = appendGUID(b, port)
		}
	}
	for i := range r.Endpoints {
		b = r.Endpoints[i].append(b)
	}
	return b
}

func (e *Endpoint) append(b []byte) []byte {
	var state bitSet
	state.setIf(e.Up, stateUp)
	state.setIf(e.Virtual, stateVirtual)
	state.setIf(e.Bare, stateBare)
	state.setIf(e.Guest, stateGuest)
	state.setIf(e.StandIn, stateStandIn)
	state.setIf(e.Link.IsWaiting, stateWaiting)

	b = appendHead(b, fieldEndpoint, endpointLen+e.deviceLen())
	b = appendAddr(b, e.Addr)
	b = bigEndian.AppendUint16(b, uint16(e.LID))
	b = bigEndian.AppendUint16(b, uint16(e.MTU))
	b = bigEndian.AppendUint32(b, uint32(e.Rate))
	b = append(b, e.LMC, byte(state))
	if e.deviceLen() > 0 {
		b = append(b, e.Device.Number)
		b = appendText(b, e.Device.Device)
	}
	if e.deviceLen() > 0 && e.Link.Downs > 0 {
		b = bigEndian.AppendUint16(b, e.Link.Downs)
	}

	for _, list := range []fieldType{fieldIPv4s, fieldIPv6s} {
		b = appendList(b, list, e.IPs, listOfIP, appendIP)
	}
	for _, service := range e.Services {
		b = appendService(b, service)
	}
	return b
}

// deviceLen returns the bytes of the port's number, its device's name and any count of downs, or zero if they are left out.
func (e *Endpoint) deviceLen() int {
	if e.Device.Device == "" || len(e.Device.Device) > maxDeviceName {
		return 0
	}
	length := 2 + len(e.Device.Device)
	if e.Link.Downs > 0 {
		length += downsLen
	}
	return length
}

func listOfIP(ip netip.Addr) fieldType {
	if ip.Is4() {
		return fieldIPv4s
	}
	return fieldIPv6s
}

func appendService(b []byte, s query.Service) []byte {
	b = appendHead(b, fieldService, serviceLen+len(s.Name))
	b = bigEndian.AppendUint16(b, s.Port)
	b = bigEndian.AppendUint32(b, uint32(s.QPN))
	b = bigEndian.AppendUint32(b, uint32(s.QKey))
	return append(b, s.Name...)
}

func appendQuestions(b []byte, questions []query.Target) []byte {
	for _, list := range []fieldType{fieldAskIPv4s, fieldAskIPv6s, fieldAskGUIDs, fieldAskServices, fieldAskNames} {
		b = appendList(b, list, questions, listOfQuestion, appendQuestion)
	}
	return b
}

// listOfQuestion returns fieldEnd for a target that no message can ask for.
func listOfQuestion(q query.Target) fieldType {
	switch {
	case q.IP.Is4():
		return fieldAskIPv4s
	case q.IP.Is6():
		return fieldAskIPv6s
	case q.GUID != 0:
		return fieldAskGUIDs
	case q.Pool != "":
		return fieldAskServices
	case q.Name != "":
		return fieldAskNames
	}
	return fieldEnd
}

func appendQuestion(b []byte, q query.Target) []byte {
	switch {
	case q.IP.IsValid():
		return appendIP(b, q.IP)
	case q.GUID != 0:
		return appendGUID(b, q.GUID)
	case q.Pool != "":
		return appendText(b, q.Pool)
	}
	return appendText(b, q.Name)
}

// appendList appends one field with those of the items that belong in it. If none does, it appends nothing.
func appendList[T netip.Addr | query.Target](
	b []byte, list fieldType, items []T, listOf func(T) fieldType, appendItem func([]byte, T) []byte,
) []byte {
	head := len(b)
	b = appendHead(b, list, 0)
	for _, item := range items {
		if listOf(item) == list {
			b = appendItem(b, item)
		}
	}
	length := len(b) - head - fieldHeadLen
	if length == 0 {
		return b[:head]
	}
	bigEndian.PutUint16(b[head+1:], uint16(length))
	return b
}

func appendHead(b []byte, t fieldType, length int) []byte {
	b = append(b, byte(t))
	return bigEndian.AppendUint16(b, uint16(length))
}

func appendAddr(b []byte, a hw.Addr) []byte {
	raw := a.Bytes()
	return append(b, raw[:]...)
}

func appendGUID(b []byte, guid hw.GUID) []byte { return bigEndian.AppendUint64(b, uint64(guid)) }

// appendText puts a length byte before the text.
func appendText(b []byte, text string) []byte {
	b = append(b, byte(len(text)))
	return append(b, text...)
}

func appendIP(b []byte, ip netip.Addr) []byte { return append(b, ip.AsSlice()...) }

// appendIPv4 appends 0.0.0.0 for anything but an IPv4 address.
func appendIPv4(b []byte, ip netip.Addr) []byte {
	if !ip.Is4() {
		ip = netip.IPv4Unspecified()
	}
	return appendIP(b, ip)
}
