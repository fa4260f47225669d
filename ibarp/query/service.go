package query

import "github.com/ibarp/coredns-ibarp/hw"

// MaxServices is the most services that a node publishes.
const MaxServices = 64

// A Service is an application's address on an endpoint: a Port for rdma_cm, or
// a QPN and QKey for datagrams.
type Service struct {
	Name string
	Port uint16
	QPN  hw.QPN
	QKey hw.QKey
}

// Valid reports whether the service has a usable name and exactly one kind of address.
func (s Service) Valid() bool {
	connected := s.Port != 0 && s.QPN == 0 && s.QKey == 0
	datagram := s.Port == 0 && s.QPN.IsUnicast()
	return ValidService(s.Name) && (connected || datagram)
}

// Service returns the service of a name that the endpoint has, if it has one.
func (e *Endpoint) Service(name string) (Service, bool) {
	for _, service := range e.Services {
		if service.Name == name {
			return service, true
		}
	}
	return Service{}, false
}
