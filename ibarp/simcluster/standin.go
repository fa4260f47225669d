package simcluster

import (
	"slices"
	"sync/atomic"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// standIns speak for all the aware peers of a large cluster, with no state for any one.
type standIns struct {
	cluster *Cluster
	// sequence grows with every record, so that none need be compared with the one before.
	sequence atomic.Uint32
}

// answer is a tap, which replies to extended requests.
func (s *standIns) answer(frame sim.Frame) {
	var request wire.Message
	if frame.Kernel {
		return
	}
	if err := request.Decode(frame.ARP); err != nil || !request.Extended {
		return
	}
	var answered []int
	for _, q := range request.Questions {
		for _, n := range s.cluster.plan.askedFor(q) {
			if isAwarePeer(n) && n <= s.cluster.Len() && !slices.Contains(answered, n) {
				answered = append(answered, n)
				s.reply(n, frame, request.Sender)
			}
		}
	}
}

// reply answers from each interface that hears the request, as an engine does.
func (s *standIns) reply(n int, request sim.Frame, asker hw.Addr) {
	to := request.To
	if request.Delivery == hw.Unicast {
		to = asker
	}
	for _, i := range s.cluster.hosts[n-1].Interfaces() {
		if i.Receives(request) {
			s.send(n, i, to, wire.Reply)
		}
	}
}

func (s *standIns) announce(n int) {
	for _, i := range s.cluster.hosts[n-1].Interfaces() {
		s.send(n, i, hw.ExtendedGroup(i.State().Broadcast), wire.Announcement)
	}
}

func (s *standIns) send(n int, from *sim.Interface, to hw.Addr, kind wire.Kind) {
	state := from.State()
	message := wire.Message{Kind: kind, Sender: state.Addr, Extended: true, GUID: guidOf(n, 0)}
	for _, prefix := range state.Prefixes {
		if prefix.Addr().Is4() && !message.SenderIP.IsValid() {
			message.SenderIP = prefix.Addr()
		}
	}
	parts, _ := s.record(n, state.PKey).Split()
	for number, part := range parts {
		message.Record = part
		message.Part = uint8(number)
		message.Parts = uint8(len(parts))
		from.Send(to, message.Append(nil))
	}
}

func (s *standIns) record(n int, partition hw.PKey) *wire.Record {
	record := &wire.Record{Incarnation: wire.Incarnation(n), Sequence: wire.Sequence(s.sequence.Add(1)), Name: nameOf(n)}
	for _, i := range s.cluster.hosts[n-1].Interfaces() {
		state := i.State()
		if state.PKey != partition || state.Addr.GID.GUID() == 0 {
			continue
		}
		port := state.Port
		endpoint := wire.Endpoint{Addr: state.Addr, LID: port.LID, LMC: port.LMC, MTU: port.MTU, Rate: port.Rate, Up: state.Up(), Device: port.ID}
		endpoint.Bare = state.Disabled && !state.Child && port.State == hw.PortActive
		endpoint.Link = wire.Link{IsWaiting: port.HasLink() && !endpoint.IsActive(), Downs: port.LinkDowns}
		if isDemoMember(n) {
			endpoint.Services = []query.Service{demo}
		}
		for _, prefix := range state.Prefixes {
			if wire.UsableIP(prefix.Addr()) {
				endpoint.IPs = append(endpoint.IPs, prefix.Addr())
			}
		}
		record.Endpoints = append(record.Endpoints, endpoint)
	}
	return record
}
