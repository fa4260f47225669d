package simcluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw/sim"
)

// Sizes of a cluster, in hosts.
const (
	DefaultHosts = 16
	// MaxEngines is the size of the largest cluster whose peers run real engines.
	MaxEngines = 64
	// MaxHosts is the size of the largest cluster, which takes about 1 GiB.
	MaxHosts = 1_000_000
	// MaxGPUHosts is the same for GPU hosts, whose rails must fit the LIDs of one subnet.
	MaxGPUHosts = 6000
)

const rails = 2

// A Cluster is a fabric and its hosts. Its methods may be called from many goroutines.
type Cluster struct {
	fabric   *sim.Fabric
	rails    [rails]*sim.Rail
	plan     plan
	hosts    []*sim.Host
	standIns *standIns // nil in a small cluster
	started  chan struct{}

	// mu guards the rest.
	mu sync.Mutex
	// engines has those of the aware peers of a small cluster that have power.
	engines map[int]*daemon
	isOff   map[int]bool
	// launch runs a daemon. It is nil unless Run is running.
	launch func(*daemon)
}

// New builds a cluster. Its kernels and SAs answer at once, and its aware peers
// when Run is called.
func New(hosts int) (*Cluster, error) { return build(hosts, MaxHosts, 0) }

// NewGPU is New for hosts that also have eight fast ports with IPoIB down, on a subnet of their own.
func NewGPU(hosts int) (*Cluster, error) { return build(hosts, MaxGPUHosts, gpuPorts) }

func build(hosts, maxHosts, barePorts int) (*Cluster, error) {
	if hosts < 1 || hosts > maxHosts {
		return nil, fmt.Errorf("a simulated cluster has 1 to %d hosts, not %d", maxHosts, hosts)
	}
	c := &Cluster{
		fabric:  sim.New(1),
		plan:    plan(hosts),
		hosts:   make([]*sim.Host, hosts),
		engines: map[int]*daemon{},
		started: make(chan struct{}),
		isOff:   map[int]bool{},
	}
	for r := range c.rails {
		c.rails[r] = c.fabric.AddRail(0)
	}
	gpuRail := c.fabric.AddRail(0)
	for n := 1; n <= hosts; n++ {
		c.hosts[n-1] = c.plan.build(c.fabric, c.rails, n)
		addBarePorts(c.hosts[n-1], gpuRail, n, barePorts)
		if hosts <= MaxEngines && isAwarePeer(n) {
			c.engines[n] = c.newDaemon(n)
		}
	}
	if hosts > MaxEngines {
		c.standIns = &standIns{cluster: c}
	}
	return c, nil
}

// Run runs the aware peers until ctx ends. It may be called once.
func (c *Cluster) Run(ctx context.Context) error {
	if c.standIns != nil {
		defer c.fabric.Tap(c.standIns.answer)()
	}
	group, ctx := errgroup.WithContext(ctx)
	c.mu.Lock()
	c.launch = func(d *daemon) { d.start(ctx, group) }
	for _, d := range c.engines {
		c.launch(d)
	}
	c.mu.Unlock()
	close(c.started)

	<-ctx.Done()
	c.mu.Lock()
	c.launch = nil
	c.mu.Unlock()
	return group.Wait()
}

// Started is closed once Run has brought the peers up.
func (c *Cluster) Started() <-chan struct{} { return c.started }

// Fabric returns the fabric, for its counts and its conditions.
func (c *Cluster) Fabric() *sim.Fabric { return c.fabric }

// Rail returns rail 0 or 1.
func (c *Cluster) Rail(r int) *sim.Rail { return c.rails[r] }

// Len returns the number of hosts.
func (c *Cluster) Len() int { return len(c.hosts) }

// HostsFile names the legacy hosts, in the form of /etc/hosts.
func (c *Cluster) HostsFile() []byte {
	var file []byte
	for n := legacyEvery; n <= c.Len(); n += legacyEvery {
		for r := range rails {
			file = fmt.Appendf(file, "%v %s\n", c.plan.prefix(n, r).Addr(), nameOf(n))
		}
	}
	return file
}

// Announce makes host n speak up: a stand-in sends its present state, and a
// legacy host gratuitous ARP. A real engine needs no telling, and gets none.
func (c *Cluster) Announce(n int) {
	switch {
	case isLegacy(n):
		for _, i := range c.hosts[n-1].Interfaces() {
			i.KernelAnnounce()
		}
	case isAwarePeer(n) && c.standIns != nil:
		c.standIns.announce(n)
	}
}

// AnnounceAll announces every host, no faster than node01's engine reads, and
// returns when that has caught up or ctx ends.
func (c *Cluster) AnnounceAll(ctx context.Context) {
	const batch = sim.DefaultQueue / rails / 4
	for n := 1; n <= c.Len() && ctx.Err() == nil; n++ {
		c.Announce(n)
		endsBatch := n%batch == 0 || n == c.Len()
		for endsBatch && c.hosts[0].Backlog() > 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
}

// DiscardPeers leaves node01 alone on the fabric. A benchmark calls it once node01's cache is
// full, so that the peers' memory is not counted as node01's. Nothing else may use the cluster meanwhile.
func (c *Cluster) DiscardPeers() {
	for _, rail := range c.rails {
		rail.KeepOnly(c.hosts[0])
	}
	c.hosts = []*sim.Host{c.hosts[0]}
}
