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
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/simcluster"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/ibarp/traps"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver/history"
)

// A fabric is an engine together with what it runs on: hardware, or a simulated cluster.
type fabric struct {
	engine     *ibarp.Engine
	history    *history.Recorder
	subscriber *traps.Subscriber
	hardware   *linux.Host         // nil in a simulation
	keeper     *takeover.Keeper    // nil in a simulation
	mender     *neighbours.Mender  // nil in a simulation
	cluster    *simcluster.Cluster // nil on hardware
	stop       func()

	mu  sync.Mutex
	cfg Config
	// defaultName is the node's name if the Corefile gives none.
	defaultName string
	// published holds, for each of the Corefile's services, the function that withdraws it.
	published map[query.Service]func()
}

func startRealFabric(cfg Config, folder *state.Folder) (*fabric, error) {
	host, err := linux.Open(linux.Config{Patterns: cfg.Interfaces, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	f := &fabric{hardware: host, keeper: takeover.NewKeeper(host, folder, cfg.Log), cfg: cfg}
	hostname := hostName()
	f.setDefaultName(hostname)

	stopEngine := f.startEngine(sharedHost{host, f.keeper}, folder)
	stopSubscriber := f.startSubscriber(host)
	writer := linux.NewNeighbourWriter(folder)
	f.mender = neighbours.NewMender(host, writer, f.engine, cfg.Log)
	stopMender := spawn(f.mender.Run)
	stopKeeper := spawn(f.keeper.Run)
	stopNaming := spawn(func(ctx context.Context) {
		followHostName(ctx, hostname, hostName, f.hostNameChanged)
	})
	f.stop = func() {
		stopNaming()
		stopKeeper()
		stopMender()
		writer.Close()
		stopSubscriber()
		stopEngine()
		warnIfFailed(cfg.Log, "closing the IPoIB sockets", host.Close())
	}

	if errors.Is(f.engine.Ready(), query.ErrNoInterface) {
		cfg.Log.Warn(noInterfaceAdvice(cfg.Interfaces))
	}
	return f, nil
}

func startSimulatedFabric(cfg Config, folder *state.Folder) (*fabric, error) {
	newCluster := simcluster.New
	if cfg.SimulateGPU {
		newCluster = simcluster.NewGPU
	}
	cluster, err := newCluster(cfg.Simulate)
	if err != nil {
		return nil, &OptionError{"simulate", err}
	}
	cfg.Log.Info(fmt.Sprintf("simulating a fabric of %d hosts: no answer describes real hardware", cfg.Simulate))
	stopPeers := spawn(func(ctx context.Context) {
		warnIfFailed(cfg.Log, "simulating peers", cluster.Run(ctx))
	})
	<-cluster.Started()

	self := cluster.Node(1)
	f := &fabric{cluster: cluster, cfg: cfg, defaultName: self.Name}
	stopEngine := f.startEngine(self.Host, folder)
	stopSubscriber := f.startSubscriber(self.Host)
	f.stop = func() {
		stopSubscriber()
		stopEngine()
		stopPeers()
	}
	return f, nil
}

// startEngine returns once the engine knows the host's interfaces.
func (f *fabric) startEngine(host hw.Host, folder *state.Folder) (stop func()) {
	log := f.cfg.Log
	cfg := f.engineConfig()
	if f.hardware != nil {
		cfg.Listeners = linux.NewListenerWatch()
	}
	f.engine = ibarp.New(retryingHost{host, log}, cfg)
	f.history = history.NewRecorder(history.Config{Folder: folder, IsSimulated: f.hardware == nil, Log: log})
	f.engine.Observe(f.history.Observe)
	stopHistory := spawn(f.history.Run)
	stopEngine := spawn(func(ctx context.Context) {
		warnIfFailed(log, "running the engine", f.engine.Run(ctx))
	})
	<-f.engine.Started()
	return func() {
		stopEngine()
		stopHistory()
	}
}

func (f *fabric) startSubscriber(source hw.TrapSource) (stop func()) {
	f.subscriber = traps.NewSubscriber(source, f.engine, f.cfg.Log)
	return spawn(f.subscriber.Run)
}

func (f *fabric) engineConfig() ibarp.Config {
	cfg := f.cfg.Engine
	cfg.Name = cmp.Or(cfg.Name, f.defaultName)
	cfg.Log = f.cfg.Log
	return cfg
}

func (f *fabric) wantsTraps() bool {
	isForThisNode := len(f.cfg.TrapHosts) == 0 || slices.Contains(f.cfg.TrapHosts, f.engineConfig().Name)
	return f.cfg.Traps && isForThisNode
}

// setDefaultName derives the node's name from a host name, and warns if that leaves the node without one.
func (f *fabric) setDefaultName(hostname string) {
	f.defaultName = nodeName(hostname)
	if f.engineConfig().Name == "" {
		f.cfg.Log.Warn(fmt.Sprintf("the host name %q cannot name this node, "+
			"so until it changes peers find it only by IP or GUID: set `name`", hostname))
	}
}

func (f *fabric) hostNameChanged(hostname string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldName := f.engineConfig().Name
	f.setDefaultName(hostname)
	cfg := f.engineConfig()
	if cfg.Name != oldName {
		f.cfg.Log.Info("the host name has changed", "name", cfg.Name)
		f.engine.Reconfigure(cfg)
		f.subscriber.Set(f.wantsTraps())
	}
}

// configure applies new options, and keeps the cache. copier is nil if `takeover` is off.
func (f *fabric) configure(cfg Config, copier takeover.Kernel) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cfg = cfg
	f.engine.Reconfigure(f.engineConfig())
	f.updateServices()
	f.subscriber.Set(f.wantsTraps())
	if f.hardware == nil {
		return
	}
	f.mender.SetKernelARP(cfg.KernelARP)
	if cfg.Takeover {
		f.keeper.TurnOn(copier, cfg.TakeoverPolicy)
	} else {
		f.keeper.TurnOff()
	}
	warnIfFailed(cfg.Log, "choosing interfaces", f.hardware.SetPatterns(cfg.Interfaces))
}

// updateServices makes the published services match the Corefile's. It does not touch
// a service that stays, so that a reload never takes this node out of a pool.
func (f *fabric) updateServices() {
	published := map[query.Service]func(){}
	for service, withdraw := range f.published {
		if slices.Contains(f.cfg.Publish, service) {
			published[service] = withdraw
		} else {
			withdraw()
		}
	}
	for _, service := range f.cfg.Publish {
		if published[service] != nil {
			continue
		}
		withdraw, err := f.engine.Publish("", service)
		if err != nil {
			f.cfg.Log.Warn("publish: " + err.Error())
			continue
		}
		published[service] = withdraw
	}
	f.published = published
}

func noInterfaceAdvice(patterns []string) string {
	problem := "no IPoIB interface"
	if len(patterns) > 0 {
		problem += " matches " + strings.Join(patterns, " ")
	}
	return problem + ": waiting for one, and answering SERVFAIL meanwhile. " +
		"Without InfiniBand, use `simulate` to try ibarp out, or `interfaces none` to serve inventory files"
}

// spawn runs work in a goroutine. The function stop cancels work's context, and waits for it to return.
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

func warnIfFailed(log *slog.Logger, doing string, err error) {
	if err != nil {
		log.Warn(doing + ": " + err.Error())
	}
}
