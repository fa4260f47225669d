package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// A failingHost's watch fails from one time until another.
type failingHost struct {
	*sim.Host
	from, until time.Time
}

func (h failingHost) Watch(ctx context.Context, o hw.Observer) error {
	if time.Now().After(h.until) {
		return h.Host.Watch(ctx, o)
	}
	if time.Now().Before(h.from) {
		ctx, cancel := context.WithDeadline(ctx, h.from)
		defer cancel()
		_ = h.Host.Watch(ctx, o)
	}
	return errors.New("too many open files")
}

func TestFailedWatchIsStartedAgain(t *testing.T) {
	for name, after := range map[string]time.Duration{"at the start": 0, "later": time.Hour} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				simulation := sim.New(1)
				rail := simulation.AddRail(0)
				addHost := func(prefix string) *sim.Host {
					h := simulation.AddHost()
					h.AddInterface(h.AddPort(rail, sim.PortConfig{}), sim.InterfaceConfig{Prefixes: []netip.Prefix{netip.MustParsePrefix(prefix)}})
					return h
				}
				addHost("10.0.0.2/24")
				var log logtest.Buffer
				host := failingHost{addHost("10.0.0.1/24"), time.Now().Add(after), time.Now().Add(after + time.Minute)}
				f := fabric{cfg: Config{Log: slog.New(slog.NewTextHandler(&log, nil))}}
				defer f.startEngine(host)()
				lookup := func() error {
					return f.engine.Lookup(t.Context(), &ibarp.Query{Target: ibarp.Target{IP: netip.MustParseAddr("10.0.0.2")}}, new(ibarp.Node))
				}

				time.Sleep(after + time.Second)
				if err := lookup(); !errors.Is(err, ibarp.ErrNoInterface) || f.engine.Ready() == nil || !strings.Contains(log.String(), "too many open files") {
					t.Errorf("while it fails, a lookup gives %v, Ready %v, and the log has %q", err, f.engine.Ready(), log.String())
				}
				time.Sleep(time.Minute + lastRetry)
				if err := errors.Join(lookup(), f.engine.Ready()); err != nil {
					t.Errorf("after it has recovered: %v", err)
				}
			})
		})
	}
}
