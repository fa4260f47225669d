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
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

// outage is how long a failingHost's watch keeps failing.
const outage = time.Minute

// A failingHost is a simulated host whose watch fails for the length of an outage.
type failingHost struct {
	*sim.Host
	failsAt time.Time
}

func (h failingHost) Watch(ctx context.Context, o hw.Observer) error {
	if time.Since(h.failsAt) > outage {
		return h.Host.Watch(ctx, o)
	}
	if time.Now().Before(h.failsAt) {
		ctx, cancel := context.WithDeadline(ctx, h.failsAt)
		defer cancel()
		_ = h.Host.Watch(ctx, o)
	}
	return errors.New("too many open files")
}

// startFailingEngine starts an engine whose watch fails after a delay. Its one peer is 10.0.0.2.
func startFailingEngine(t *testing.T, delay time.Duration) (*ibarp.Engine, *logtest.Buffer) {
	simulation := sim.New(1)
	rail := simulation.AddRail(0)
	addHost := func(prefix string) *sim.Host {
		host := simulation.AddHost()
		port := host.AddPort(rail, sim.PortConfig{})
		host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{netip.MustParsePrefix(prefix)}})
		return host
	}
	addHost("10.0.0.2/24")
	host := failingHost{Host: addHost("10.0.0.1/24"), failsAt: time.Now().Add(delay)}

	log := new(logtest.Buffer)
	f := fabric{cfg: Config{Log: slog.New(slog.NewTextHandler(log, nil))}}
	folder := state.Open("", f.cfg.Log)
	t.Cleanup(folder.Close)
	stop := f.startEngine(host, folder)
	t.Cleanup(stop)
	return f.engine, log
}

func lookUpPeer(t *testing.T, engine *ibarp.Engine) error {
	peer := query.Target{IP: netip.MustParseAddr("10.0.0.2")}
	_, err := engine.Lookup(t.Context(), query.Query{Target: peer}, nil)
	return err
}

func expectRecovery(t *testing.T, engine *ibarp.Engine) {
	t.Helper()
	time.Sleep(outage + longestPause)
	if err := engine.Ready(); err != nil {
		t.Errorf("after the outage, the engine is not ready: %v", err)
	}
	if err := lookUpPeer(t, engine); err != nil {
		t.Errorf("after the outage, a lookup fails: %v", err)
	}
}

func TestWatchThatFailsAtTheStartIsStartedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, log := startFailingEngine(t, 0)
		time.Sleep(time.Second)
		if err := lookUpPeer(t, engine); !errors.Is(err, query.ErrNoInterface) {
			t.Errorf("during the outage, a lookup gives %v", err)
		}
		if engine.Ready() == nil {
			t.Error("during the outage, the engine is ready")
		}
		if !strings.Contains(log.String(), "too many open files") {
			t.Errorf("the log lacks the cause: %q", log.String())
		}
		expectRecovery(t, engine)
	})
}

func TestWatchThatFailsLaterKeepsTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 10 * time.Second
		engine, _ := startFailingEngine(t, delay)
		if err := lookUpPeer(t, engine); err != nil {
			t.Fatal(err)
		}

		time.Sleep(delay + time.Second)
		if nodes := engine.Stats().Level2.Entries; nodes != 1 {
			t.Errorf("during the outage, the cache has %d nodes, want 1", nodes)
		}
		if err := lookUpPeer(t, engine); !errors.Is(err, query.ErrLinkDown) {
			t.Errorf("during the outage, a lookup gives %v", err)
		}
		if engine.Ready() == nil {
			t.Error("during the outage, the engine is ready")
		}
		expectRecovery(t, engine)
	})
}
