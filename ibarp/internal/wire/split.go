package wire

import "github.com/ibarp/coredns-ibarp/ibarp/query"

// MaxSent is the largest message that we send. It fits the smallest MTU in use, which is 1,024.
const MaxSent = 1020

const (
	maxParts     = 255
	maxDownPorts = 32

	// questionRoom is kept free in the first part, so that a record splits the same way in each message.
	questionRoom = 256
	// endpointCost counts the head of the endpoint's field, and those of both its lists of IPs.
	endpointCost = 3*fieldHeadLen + endpointLen
	// overhead counts the version, the header's head, and those of all five lists of questions.
	overhead = extendedBodyLen + 1 + headerLen + 6*fieldHeadLen
)

// Split cuts a record into parts that each fit a message. An endpoint that runs
// over is repeated in the next part. If the record passes a limit, Split leaves
// the excess out and reports that the parts are not the whole.
func (r *Record) Split() (parts []Record, whole bool) {
	s := splitter{record: r, ipsLeft: MaxIPs, whole: true}
	s.startPart()
	s.room -= questionRoom
	s.addDownPorts()
	for i, e := range r.Endpoints {
		if i == MaxEndpoints {
			s.whole = false
			break
		}
		s.addEndpoint(e)
	}
	if len(s.parts) > maxParts {
		return s.parts[:maxParts], false
	}
	return s.parts, s.whole
}

type splitter struct {
	record *Record
	parts  []Record
	// room is the bytes that are free in the last part.
	room    int
	ipsLeft int
	whole   bool
}

func (s *splitter) lastPart() *Record { return &s.parts[len(s.parts)-1] }

func (s *splitter) startPart() {
	r := s.record
	s.parts = append(s.parts, Record{Incarnation: r.Incarnation, Sequence: r.Sequence, Name: r.Name})
	s.room = MaxSent - overhead - fieldHeadLen - len(r.Name)
}

func (s *splitter) addDownPorts() {
	count := min(len(s.record.DownPorts), maxDownPorts)
	if count > 0 {
		s.lastPart().DownPorts = s.record.DownPorts[:count]
		s.room -= fieldHeadLen + count*guidLen
	}
}

func (s *splitter) addEndpoint(e Endpoint) {
	ips := e.IPs[:min(len(e.IPs), s.ipsLeft)]
	services := e.Services[:min(len(e.Services), query.MaxServices)]
	if len(ips) < len(e.IPs) || len(services) < len(e.Services) {
		s.whole = false
	}
	s.ipsLeft -= len(ips)

	s.startEndpoint(e)
	for _, ip := range ips {
		last := s.reserve(e, ip.BitLen()/8)
		last.IPs = append(last.IPs, ip)
	}
	for _, service := range services {
		last := s.reserve(e, fieldHeadLen+serviceLen+len(service.Name))
		last.Services = append(last.Services, service)
	}
}

func (s *splitter) startEndpoint(e Endpoint) {
	cost := endpointCost + e.deviceLen()
	if s.room < cost {
		s.startPart()
	}
	s.room -= cost
	part := s.lastPart()
	part.Endpoints = append(part.Endpoints, e.withoutLists())
}

// reserve returns the copy of an endpoint that has room for size more bytes.
func (s *splitter) reserve(e Endpoint, size int) *Endpoint {
	if s.room < size {
		s.startPart()
		s.startEndpoint(e)
	}
	s.room -= size
	return s.lastPart().lastEndpoint()
}

// Room returns how many bytes of questions fit in a message beside this part.
func (r *Record) Room() int { return MaxSent - overhead - len(r.append(nil)) }

// QuestionSize returns the bytes that a question takes.
func QuestionSize(q query.Target) int { return len(appendQuestion(nil, q)) }
