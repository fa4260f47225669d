package resolver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

const (
	// portWait is how long a host that is known only by its ports has to show
	// that it is aware. A legacy one never answers, and must not cost much.
	portWait = 400 * time.Millisecond
	// silentFor is how long it is then left alone. If it becomes aware, it says so itself.
	silentFor = time.Minute
)

// ask puts one question to the engine. The target may be nil.
func (s *search) ask(ctx context.Context, t *ibarp.Target, g ibarp.Group) error {
	q := &s.query
	*q = ibarp.Query{Group: g, LIDs: s.options.Full && !s.forRoutes}
	if t != nil {
		q.Target = *t
	}
	err := s.engine.Lookup(ctx, q, s.node)
	if err != nil {
		s.clear()
	}
	return err
}

// askForHost finds a configured host's live endpoints. Having none is no error.
func (s *search) askForHost(ctx context.Context, host *inventory.Host) error {
	var asked *ibarp.Target
	if s.target.IP.IsValid() && s.engine.OnLink(s.target.IP) {
		asked = &s.target
	}
	group := ibarp.Group{GUID: host.GUID(), IPs: host.IPs, Ports: host.Ports}
	err := s.ask(ctx, asked, group)
	switch {
	case s.hasAwareGuest(host):
		group.Ports = nil
		err = s.ask(ctx, asked, group)
	case len(s.node.Endpoints) == 0 && asked == nil && !s.usable(host.IPs):
		// ARP has no IP to ask for, so the files stand even while the link is down.
		if err = s.notReady(); err == nil && s.rousePorts(ctx, host.Ports) {
			err = s.ask(ctx, nil, group)
		}
	}
	if err != nil && !isAbsent(err) {
		return err
	}
	if len(host.Ports) > 0 {
		s.dropStrangers(host)
	}
	return nil
}

// hasAwareGuest reports whether a port in the files has brought in some aware
// node, though a legacy one holds the host's IPs.
func (s *search) hasAwareGuest(host *inventory.Host) bool {
	if len(host.Ports) == 0 || s.node.GUID == host.GUID() {
		return false
	}
	var aware, legacyHolder bool
	for i := range s.node.Endpoints {
		e := &s.node.Endpoints[i]
		holder := holdsAny(e, host.IPs)
		if e.Kind == ibarp.Aware && holder {
			return false
		}
		aware, legacyHolder = aware || e.Kind == ibarp.Aware, legacyHolder || holder
	}
	return aware && legacyHolder
}

// rousePorts asks for a host by its port GUIDs, and reports whether it answered.
func (s *search) rousePorts(ctx context.Context, ports []hw.GUID) bool {
	if len(ports) == 0 {
		return false
	}
	if _, fresh := s.silent.get(ports[0]); fresh {
		return false
	}
	answered := anyAnswers(ctx, s.engine, ports)
	if !answered && ctx.Err() == nil && s.engine.Ready() == nil {
		s.silent.put(ports[0], struct{}{}, silentFor)
	}
	return answered
}

func anyAnswers(ctx context.Context, engine *ibarp.Engine, ports []hw.GUID) bool {
	ctx, cancel := context.WithTimeout(ctx, portWait)
	defer cancel()
	answered := make([]bool, len(ports))
	var asking sync.WaitGroup
	for i, port := range ports {
		asking.Go(func() {
			var node ibarp.Node
			err := engine.Lookup(ctx, &ibarp.Query{Target: ibarp.Target{GUID: port}}, &node)
			if answered[i] = err == nil && len(node.Endpoints) > 0; answered[i] {
				cancel()
			}
		})
	}
	asking.Wait()
	return slices.Contains(answered, true)
}

// dropStrangers removes the legacy endpoints that only a port in a file ties to
// the host, where there is better evidence that they are somebody else's.
func (s *search) dropStrangers(host *inventory.Host) {
	endpoints := s.node.Endpoints
	var strangers []int
	for i := range endpoints {
		if s.isStranger(&endpoints[i], host) {
			strangers = append(strangers, i)
		}
	}
	for _, i := range slices.Backward(strangers) {
		endpoints = slices.Delete(endpoints, i, i+1)
	}
	s.node.Endpoints = endpoints
	s.correctGUID(host)
}

func (s *search) isStranger(e *ibarp.Endpoint, host *inventory.Host) bool {
	if e.Kind != ibarp.Legacy || holdsAny(e, host.IPs) {
		return false
	}
	for _, ip := range e.IPs { // the adapter has moved to another machine
		if other := s.files.ByIP(ip); other != nil && len(other.Ports) > 0 && other.GUID() != host.GUID() {
			return true
		}
	}
	for i := range s.node.Endpoints { // containers share the port
		if other := &s.node.Endpoints[i]; other != e && other.GID == e.GID && other.PKey.Partition() == e.PKey.Partition() {
			return true
		}
	}
	return false
}

// correctGUID takes a legacy host's GUID from the fabric, if none of the ports
// that answer is in the files any more.
func (s *search) correctGUID(host *inventory.Host) {
	var lowest hw.GUID
	for i := range s.node.Endpoints {
		e := &s.node.Endpoints[i]
		port := e.GID.GUID()
		if e.Kind != ibarp.Legacy || slices.Contains(host.Ports, port) {
			return
		}
		if lowest == 0 || port < lowest {
			lowest = port
		}
	}
	if lowest != 0 && s.node.GUID == host.GUID() {
		s.node.GUID = lowest
	}
}
