package wire

// MaxSent is the largest message that we send. It fits the smallest MTU in use, 1,024.
const MaxSent = 1020

// Limits of one record, whatever its parts.
const (
	MaxEndpoints = 256
	MaxIPs       = 4096
	MaxServices  = 64 // on each endpoint
	maxParts     = 255
	maxDownPorts = 32
)

const (
	// questionRoom is kept free in the first part, so that a record splits the same way in each message.
	questionRoom = 256
	// endpointCost counts the heads of both IP lists.
	endpointCost = 3*fieldHeadLen + endpointLen
	// overhead counts the heads of the header and of all five question lists.
	overhead = extendedBodyLen + 1 + headerLen + 6*fieldHeadLen
)

// Split cuts a record into parts that each fit a message. An endpoint that runs
// over is repeated in the next part. It reports false if the record passes a
// limit, and then leaves the excess out.
func (r *Record) Split() (parts []Record, whole bool) {
	s := splitter{record: r}
	s.startPart()
	s.left -= questionRoom
	if down := r.DownPorts[:min(len(r.DownPorts), maxDownPorts)]; len(down) > 0 {
		s.parts[0].DownPorts, s.left = down, s.left-fieldHeadLen-len(down)*guidLen
	}
	whole = len(r.Endpoints) <= MaxEndpoints
	ipsLeft := MaxIPs
	for _, e := range r.Endpoints[:min(len(r.Endpoints), MaxEndpoints)] {
		ips, services := e.IPs[:min(len(e.IPs), ipsLeft)], e.Services[:min(len(e.Services), MaxServices)]
		whole = whole && len(ips) == len(e.IPs) && len(services) == len(e.Services)
		ipsLeft -= len(ips)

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
	return s.parts[:min(len(s.parts), maxParts)], whole && len(s.parts) <= maxParts
}

type splitter struct {
	record *Record
	parts  []Record
	left   int
}

func (s *splitter) startPart() {
	part := *s.record
	part.Endpoints, part.DownPorts = nil, nil
	s.parts = append(s.parts, part)
	s.left = MaxSent - overhead - fieldHeadLen - len(part.Name)
}

func (s *splitter) startEndpoint(e Endpoint) {
	if s.left < endpointCost+e.deviceLen() {
		s.startPart()
	}
	s.left -= endpointCost + e.deviceLen()
	e.IPs, e.Services = nil, nil
	part := &s.parts[len(s.parts)-1]
	part.Endpoints = append(part.Endpoints, e)
}

// reserve returns the copy of e that has room for size more bytes.
func (s *splitter) reserve(e Endpoint, size int) *Endpoint {
	if s.left < size {
		s.startPart()
		s.startEndpoint(e)
	}
	s.left -= size
	endpoints := s.parts[len(s.parts)-1].Endpoints
	return &endpoints[len(endpoints)-1]
}

// Room returns how many bytes of questions fit in a message beside this part.
func (r *Record) Room() int { return MaxSent - overhead - len(r.append(nil)) }

// Size returns the bytes that a question takes.
func (q Question) Size() int {
	switch {
	case q.IP.IsValid():
		return q.IP.BitLen() / 8
	case q.GUID != 0:
		return guidLen
	}
	return 1 + len(q.Name) + len(q.Service)
}

// Join adds a copy of the next part to r. It reports false if r then passes a limit.
func (r *Record) Join(part *Record) bool {
	r.Incarnation, r.Sequence, r.Name = part.Incarnation, part.Sequence, part.Name
	r.DownPorts = append(r.DownPorts, part.DownPorts...)
	for _, e := range part.Endpoints {
		ips, services := e.IPs, e.Services
		if n := len(r.Endpoints); n == 0 || !r.Endpoints[n-1].Addr.Same(e.Addr) {
			e.IPs, e.Services = nil, nil
			r.Endpoints = append(r.Endpoints, e)
		}
		last := &r.Endpoints[len(r.Endpoints)-1]
		last.IPs = append(last.IPs, ips...)
		last.Services = append(last.Services, services...)
	}
	return r.withinLimits()
}

func (r *Record) withinLimits() bool {
	ips := 0
	for i := range r.Endpoints {
		if len(r.Endpoints[i].Services) > MaxServices {
			return false
		}
		ips += len(r.Endpoints[i].IPs)
	}
	return len(r.Endpoints) <= MaxEndpoints && len(r.DownPorts) <= MaxEndpoints && ips <= MaxIPs
}
