package neighbours

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
)

// logBurst is how many lines the log takes at once.
const logBurst = 20

// Stats counts what a Mender has done since it started.
type Stats struct {
	// Mended, Failed and Permanent count the wrong entries by what became of them.
	// One that has failed can still be mended later.
	Mended, Failed, Permanent uint64
	// Answered and Declined count the kernel's requests. The kernel broadcasts those that are declined.
	Answered, Declined uint64
	// Supplied is the number of entries that the kernel now has from the Mender.
	Supplied int
}

// Stats returns the totals so far.
func (m *Mender) Stats() Stats {
	r := m.reporter
	m.mu.Lock()
	defer m.mu.Unlock()
	return Stats{
		Mended:    r.mended.Load(),
		Failed:    r.failed.Load(),
		Permanent: r.permanent.Load(),
		Answered:  r.answered.Load(),
		Declined:  r.declined.Load(),
		Supplied:  m.table.countSupplied(),
	}
}

// Trouble returns why the kernel's settings are not as kernel_arp needs them, or nil.
func (m *Mender) Trouble() error { return m.supplier.trouble() }

// A reporter tells the counters and the log what a Mender has found.
type reporter struct {
	mended, failed, permanent atomic.Uint64
	answered, declined        atomic.Uint64

	logger      *slog.Logger
	logLimit    *rate.Limiter
	watchErrors rate.Sometimes
	writeErrors rate.Sometimes
}

func newReporter(log *slog.Logger) *reporter {
	return &reporter{
		logger:      log,
		logLimit:    rate.NewLimiter(rate.Every(timers.LogLine), logBurst),
		watchErrors: rate.Sometimes{Interval: time.Hour},
		writeErrors: rate.Sometimes{Interval: time.Hour},
	}
}

func (r *reporter) report(v verdict, kernel hw.NeighbourEntry, holder ibarp.Neighbour) {
	switch v {
	case mended:
		r.mended.Add(1)
		r.log(slog.LevelInfo, "mended the kernel's neighbour entry, which had another address", kernel, holder)
	case failed:
		r.failed.Add(1)
		r.log(slog.LevelWarn, "cannot mend the kernel's neighbour entry, which has another address; "+
			"if connections fail, remove it with `ip neigh del`", kernel, holder)
	case permanent:
		r.permanent.Add(1)
		r.log(slog.LevelWarn, "a permanent neighbour entry has another address, and is left alone; "+
			"if connections fail, correct it with `ip neigh`", kernel, holder)
	}
}

func (r *reporter) log(level slog.Level, text string, kernel hw.NeighbourEntry, holder ibarp.Neighbour) {
	if allowed := r.logLimit.Allow(); allowed {
		r.logger.LogAttrs(context.Background(), level, text, slog.String("interface", holder.Interface),
			slog.String("ip", kernel.IP.String()), slog.String("holder", holder.Addr.String()))
	}
}

func (r *reporter) cannotWatch(err error) {
	r.watchErrors.Do(func() {
		r.logger.Warn("cannot follow the kernel's neighbour table, so its wrong entries are not mended", "error", err)
	})
}

func (r *reporter) cannotWrite(err error) {
	advice := ""
	if errors.Is(err, os.ErrPermission) {
		advice = "; to undo what kernel_arp has left, set the interface's app_solicit to 0, and run `ip neigh flush protocol 73`"
	}
	r.writeErrors.Do(func() {
		r.logger.Warn("cannot change the kernel's neighbour table or its settings"+advice, "error", err)
	})
}
