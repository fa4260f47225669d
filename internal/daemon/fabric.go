package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
)

// A fabric is an engine running on either hardware or a simulated cluster.
type fabric struct {
	engine   *ibarp.Engine
	hardware *linux.Host
	cluster  *simcluster.Cluster
	// defaultName is the node's name where the Corefile gives none.
	defaultName string
	stop        func()
}

func realFabric(cfg Config) (*fabric, error) {
	host, err := linux.Open(linux.Config{Patterns: cfg.Interfaces, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // none is as good as an unusable one
	f := &fabric{hardware: host, defaultName: nodeName(hostname)}
	if f.defaultName == "" && cfg.Engine.Name == "" {
		cfg.Log.Warn(fmt.Sprintf("the host name %q cannot name this node, so peers find it only by IP or GUID: set `name`", hostname))
	}
	stopEngine := f.startEngine(host, cfg)
	if errors.Is(f.engine.Ready(), ibarp.ErrNoInterface) {
		cfg.Log.Warn(noInterfaceAdvice(cfg.Interfaces))
	}
	f.stop = func() {
		stopEngine()
		warnOf(cfg.Log, "closing the IPoIB sockets", host.Close())
	}
	return f, nil
}

// nodeName returns a host name's first label, or "" if that cannot name a node.
func nodeName(hostname string) string {
	name, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	if !ibarp.ValidName(name) || name == "localhost" {
		return ""
	}
	return name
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
	f := &fabric{cluster: cluster, defaultName: self.Name}
	stopEngine := f.startEngine(self.Host, cfg)
	f.stop = func() {
		stopEngine()
		stopPeers()
	}
	return f, nil
}

// startEngine returns once the engine knows the host's interfaces.
func (f *fabric) startEngine(host hw.Host, cfg Config) (stop func()) {
	f.engine = ibarp.New(persistentHost{host, cfg.Log}, f.engineConfig(cfg))
	stop = spawn(func(ctx context.Context) { warnOf(cfg.Log, "running the engine", f.engine.Run(ctx)) })
	<-f.engine.Started()
	return stop
}

func (f *fabric) engineConfig(cfg Config) ibarp.Config {
	cfg.Engine.Name = cmp.Or(cfg.Engine.Name, f.defaultName)
	cfg.Engine.Log = cfg.Log
	return cfg.Engine
}

// configure applies options, and keeps the cache.
func (f *fabric) configure(cfg Config) {
	f.engine.Reconfigure(f.engineConfig(cfg))
	if f.hardware != nil {
		warnOf(cfg.Log, "choosing interfaces", f.hardware.SetPatterns(cfg.Interfaces))
	}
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
