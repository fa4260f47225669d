package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
)

// A fabric is an engine running on either hardware or a simulated cluster.
type fabric struct {
	engine   *ibarp.Engine
	hardware *linux.Host
	keeper   *takeover.Keeper // on hardware
	cluster  *simcluster.Cluster
	stop     func()

	mu  sync.Mutex
	cfg Config
	// defaultName is the node's name where the Corefile gives none.
	defaultName string
	// published has the way to withdraw each of the Corefile's services.
	published map[ibarp.Service]func()
}

func realFabric(cfg Config) (*fabric, error) {
	host, err := linux.Open(linux.Config{Patterns: cfg.Interfaces, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	f, hostname := &fabric{hardware: host, keeper: takeover.NewKeeper(host, cfg.Log), cfg: cfg}, hostName()
	f.takeName(hostname)
	stopEngine := f.startEngine(sharedHost{host, f.keeper})
	stopKeeper := spawn(f.keeper.Run)
	stopNaming := spawn(func(ctx context.Context) { followHostName(ctx, hostname, hostName, f.rename) })
	if errors.Is(f.engine.Ready(), ibarp.ErrNoInterface) {
		cfg.Log.Warn(noInterfaceAdvice(cfg.Interfaces))
	}
	f.stop = func() {
		stopNaming()
		stopKeeper()
		stopEngine()
		warnOf(cfg.Log, "closing the IPoIB sockets", host.Close())
	}
	return f, nil
}

func simulatedFabric(cfg Config) (*fabric, error) {
	cluster, err := simcluster.New(cfg.Simulate)
	if err != nil {
		return nil, &OptionError{"simulate", err}
	}
	cfg.Log.Info(fmt.Sprintf("simulating a fabric of %d hosts: no answer describes real hardware", cfg.Simulate))
	stopPeers := spawn(func(ctx context.Context) { warnOf(cfg.Log, "simulating peers", cluster.Run(ctx)) })
	<-cluster.Started()

	self := cluster.Node(1)
	f := &fabric{cluster: cluster, cfg: cfg, defaultName: self.Name}
	stopEngine := f.startEngine(self.Host)
	f.stop = func() {
		stopEngine()
		stopPeers()
	}
	return f, nil
}

// startEngine returns once the engine knows the host's interfaces.
func (f *fabric) startEngine(host hw.Host) (stop func()) {
	log := f.cfg.Log
	f.engine = ibarp.New(persistentHost{host, log}, f.engineConfig())
	stop = spawn(func(ctx context.Context) { warnOf(log, "running the engine", f.engine.Run(ctx)) })
	<-f.engine.Started()
	return stop
}

func (f *fabric) engineConfig() ibarp.Config {
	cfg := f.cfg.Engine
	cfg.Name, cfg.Log = cmp.Or(cfg.Name, f.defaultName), f.cfg.Log
	return cfg
}

func (f *fabric) takeName(hostname string) {
	if f.defaultName = nodeName(hostname); f.engineConfig().Name == "" {
		f.cfg.Log.Warn(fmt.Sprintf("the host name %q cannot name this node, so until it changes peers find it only by IP or GUID: set `name`", hostname))
	}
}

func (f *fabric) rename(hostname string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.engineConfig().Name
	f.takeName(hostname)
	if cfg := f.engineConfig(); cfg.Name != before {
		f.cfg.Log.Info("the host name has changed", "name", cfg.Name)
		f.engine.Reconfigure(cfg)
	}
}

// configure applies options, and keeps the cache. copier is nil without takeover.
func (f *fabric) configure(cfg Config, copier takeover.Kernel) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cfg = cfg
	f.engine.Reconfigure(f.engineConfig())
	f.publish()
	if f.hardware != nil {
		f.keeper.Use(copier)
		warnOf(cfg.Log, "choosing interfaces", f.hardware.SetPatterns(cfg.Interfaces))
	}
}

// publish leaves alone the services that stay, so that a reload takes this node out of no pool.
func (f *fabric) publish() {
	staying := map[ibarp.Service]func(){}
	for service, withdraw := range f.published {
		if slices.Contains(f.cfg.Publish, service) {
			staying[service] = withdraw
		} else {
			withdraw()
		}
	}
	for _, service := range f.cfg.Publish {
		if staying[service] != nil {
			continue
		}
		withdraw, err := f.engine.Publish("", service)
		if warnOf(f.cfg.Log, "publish", err); err == nil {
			staying[service] = withdraw
		}
	}
	f.published = staying
}

func noInterfaceAdvice(patterns []string) string {
	problem := "no IPoIB interface"
	if len(patterns) > 0 {
		problem += " matches " + strings.Join(patterns, " ")
	}
	return problem + ": waiting for one, and answering SERVFAIL meanwhile. " +
		"Without InfiniBand, use `simulate` to try ibarp out, or `interfaces none` to serve inventory files"
}

// spawn runs work until stop is called, which waits for it to return.
func spawn(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

func warnOf(log *slog.Logger, doing string, err error) {
	if err != nil {
		log.Warn(doing + ": " + err.Error())
	}
}
