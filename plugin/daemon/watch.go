package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The pause before a failed watch is started again doubles from the first to the last.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// A persistentHost starts its watch again whenever that fails, so that the engine
// lives as long as the process. Meanwhile it has no interfaces, and is not ready.
type persistentHost struct {
	hw.Host
	log *slog.Logger
}

// Watch implements hw.Watcher.
func (h persistentHost) Watch(ctx context.Context, o hw.Observer) error {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		began := time.Now()
		err := h.Host.Watch(ctx, o)
		if ctx.Err() != nil {
			return nil
		}
		if time.Since(began) > lastRetry {
			pause = firstRetry
		}
		h.log.Error("cannot watch the interfaces, so lookups fail for now", "error", err, "retry_in", pause)
		o.InterfacesChanged(nil)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}
