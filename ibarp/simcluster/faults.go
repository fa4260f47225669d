package simcluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file has the faults that `ibarpctl sim` makes.

// A daemon is one run of a peer's engine.
type daemon struct {
	engine *ibarp.Engine
	// stop is nil until the daemon has started.
	stop func()
}

func (c *Cluster) newDaemon(n int) *daemon {
	engine := ibarp.New(c.hosts[n-1], ibarp.Config{Name: nameOf(n)})
	if isDemoMember(n) {
		_, _ = engine.Publish("", demo) // A new engine takes any valid service.
	}
	return &daemon{engine: engine}
}

// start returns once the engine knows its interfaces.
func (d *daemon) start(ctx context.Context, group *errgroup.Group) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	group.Go(func() error {
		defer close(ended)
		return d.engine.Run(ctx)
	})
	d.stop = func() {
		cancel()
		<-ended
	}
	<-d.engine.Started()
}

// A fault takes a host, and perhaps one more word.
type fault struct {
	syntax string
	apply  func(c *Cluster, n int, word string) error
}

var faults = map[string]fault{
	"pull":      {"HOST DEVICE", (*Cluster).pull},
	"plug":      {"HOST DEVICE", (*Cluster).plug},
	"poweroff":  {"HOST", (*Cluster).powerOff},
	"poweron":   {"HOST", (*Cluster).powerOn},
	"swap-lids": {"HOST HOST", (*Cluster).swapLIDs},
}

// MakeFault takes a fault in the words of `ibarpctl sim`, such as "pull", "node02" and "mlx5_0".
func (c *Cluster) MakeFault(words []string) error {
	if len(words) == 0 {
		return errors.New("no fault is named")
	}
	f, isKnown := faults[words[0]]
	if !isKnown {
		return fmt.Errorf("there is no fault %.40q", words[0])
	}
	if len(words) != 1+len(strings.Fields(f.syntax)) {
		return fmt.Errorf("write `%s %s`", words[0], f.syntax)
	}
	n, err := c.numberOf(words[1])
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.launch == nil {
		return errors.New("the simulated cluster is not running")
	}
	return f.apply(c, n, words[len(words)-1])
}

func (c *Cluster) numberOf(host string) (int, error) {
	name, _, _ := strings.Cut(strings.ToLower(host), ".")
	n, exists := c.plan.find(query.Target{Name: name})
	if !exists {
		return 0, fmt.Errorf("there is no host %.80q: the hosts are node01 to %s", host, nameOf(c.Len()))
	}
	return n, nil
}

func (c *Cluster) pull(n int, device string) error {
	return c.changeCable(n, device, (*sim.Port).Unplug)
}

func (c *Cluster) plug(n int, device string) error {
	if c.isOff[n] {
		return fmt.Errorf("%s has no power: use poweron", nameOf(n))
	}
	return c.changeCable(n, device, (*sim.Port).Plug)
}

// changeCable takes a device, a device with its port's number, or an interface.
func (c *Cluster) changeCable(n int, device string, change func(*sim.Port)) error {
	var devices []string
	for _, i := range c.hosts[n-1].Interfaces() {
		state := i.State()
		id := state.Port.ID
		if device == id.Device || device == id.String() || device == state.Name {
			change(i.Port())
			c.announceChange(n)
			return nil
		}
		devices = append(devices, id.Device)
	}
	return fmt.Errorf("%s has no device %.40q: it has %s", nameOf(n), device, strings.Join(devices, ", "))
}

// announceChange does for a stand-in what a real engine does by itself.
func (c *Cluster) announceChange(n int) {
	if isAwarePeer(n) && c.standIns != nil {
		c.standIns.announce(n)
	}
}

func (c *Cluster) powerOff(n int, _ string) error {
	if n == 1 {
		return errors.New("node01 is this server itself")
	}
	if d := c.engines[n]; d != nil {
		c.hosts[n-1].Crash()
		d.stop()
		delete(c.engines, n)
	}
	c.isOff[n] = true
	for _, i := range c.hosts[n-1].Interfaces() {
		i.Port().Unplug()
	}
	return nil
}

func (c *Cluster) powerOn(n int, _ string) error {
	if !c.isOff[n] {
		return nil
	}
	delete(c.isOff, n)
	for _, i := range c.hosts[n-1].Interfaces() {
		i.Port().Plug()
	}
	if isAwarePeer(n) && c.standIns == nil {
		c.engines[n] = c.newDaemon(n)
		c.launch(c.engines[n])
	}
	c.announceChange(n)
	return nil
}

// swapLIDs gives each port of a host the LID of the same port of another.
func (c *Cluster) swapLIDs(n int, otherHost string) error {
	other, err := c.numberOf(otherHost)
	if err != nil {
		return err
	}
	ours, theirs := c.hosts[n-1].Interfaces(), c.hosts[other-1].Interfaces()
	for k := range min(len(ours), len(theirs)) {
		ourLID, theirLID := ours[k].State().Port.LID, theirs[k].State().Port.LID
		ours[k].Port().SetLID(theirLID)
		theirs[k].Port().SetLID(ourLID)
	}
	c.announceChange(n)
	c.announceChange(other)
	return nil
}
