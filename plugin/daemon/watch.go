package daemon

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The pause before a failed watch is started again doubles with each failure, within these bounds.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 10 * time.Second
)

// A retryingHost starts the host's watch again whenever it fails, so that the engine
// lives as long as the process. Meanwhile the engine is not ready, and lookups fail.
type retryingHost struct {
	hw.Host
	log *slog.Logger
}

// Watch implements hw.Watcher.
func (h retryingHost) Watch(ctx context.Context, o hw.Observer) error {
	observer := &rememberingObserver{Observer: o}
	pause := shortestPause
	for {
		began := time.Now()
		err := h.Host.Watch(ctx, observer)
		if ctx.Err() != nil {
			return nil
		}
		if time.Since(began) > longestPause {
			pause = shortestPause // The watch had been working, so this is a new failure.
		}
		h.log.Error("cannot watch the interfaces, so lookups fail for now", "error", err, "retry_in", pause)
		observer.reportAllDown()

		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		pause = min(2*pause, longestPause)
	}
}

// A rememberingObserver passes on a host's reports, and keeps the last list of interfaces.
type rememberingObserver struct {
	hw.Observer
	interfaces []hw.Interface
}

// InterfacesChanged implements hw.Observer.
func (o *rememberingObserver) InterfacesChanged(interfaces []hw.Interface) {
	o.interfaces = interfaces
	o.Observer.InterfacesChanged(interfaces)
}

// reportAllDown reports the last interfaces as down. To report them as gone would
// mean that the host has left its partitions, and the engine would empty its cache.
func (o *rememberingObserver) reportAllDown() {
	down := slices.Clone(o.interfaces)
	for i := range down {
		down[i].Carrier = false
	}
	o.Observer.InterfacesChanged(down)
}
