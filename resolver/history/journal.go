package history

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// After a burst of logBurst lines, the log gets one in each logGap.
	logBurst = 20
	logGap   = 5 * time.Second
)

// A journal logs the events that an administrator looks for in a host's own log.
type journal struct {
	log   *slog.Logger
	limit *rate.Limiter
}

func newJournal(log *slog.Logger) journal {
	return journal{log: log, limit: rate.NewLimiter(rate.Every(logGap), logBurst)}
}

func (j journal) note(e *api.Event) {
	isOwn := e.Kind == e.Type.Kind(true)
	level := slog.LevelInfo
	switch {
	case e.Type == api.MemberJoined, e.Type == api.MemberLeft:
	case isOwn && (e.Type == api.PortUp || e.Type == api.RateChanged):
	case isOwn && e.Type == api.PortDown:
		level = slog.LevelWarn
	default:
		return
	}
	if allowed := j.limit.Allow(); allowed {
		j.log.Log(context.Background(), level, e.Describe(), "node", cmp.Or(e.Name, e.Node.String()))
	}
}
