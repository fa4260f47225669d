package daemon

import (
	"context"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A sharedHost gives each of the host's reports to a second observer, as well as to the engine.
type sharedHost struct {
	hw.Host
	second hw.Observer
}

// Watch implements hw.Watcher.
func (h sharedHost) Watch(ctx context.Context, o hw.Observer) error {
	return h.Host.Watch(ctx, observers{h.second, o})
}

// observers passes each report to several observers. They share its data, so none may change it.
type observers []hw.Observer

func (all observers) InterfacesChanged(interfaces []hw.Interface) {
	for _, o := range all {
		o.InterfacesChanged(interfaces)
	}
}

func (all observers) Received(p hw.Packet) {
	for _, o := range all {
		o.Received(p)
	}
}

func (all observers) NeighbourAnswered(n hw.Neighbour) {
	for _, o := range all {
		o.NeighbourAnswered(n)
	}
}
