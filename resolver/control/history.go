package control

import (
	"bufio"
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/history"
)

// A Simulator is a simulated fabric.
type Simulator interface {
	// MakeFault takes the words after `ibarpctl sim`.
	MakeFault(words []string) error
}

// history sends the stored lines as they are, since decoding and encoding them would triple the time.
func (b Backend) history(ctx context.Context, c *client, req api.Request) error {
	if b.History == nil {
		return errNoEngine
	}
	const bufferSize = 64 << 10
	replies := bufio.NewWriterSize(c, bufferSize)
	err := b.History.Read(ctx, history.Filter{Since: req.Since, Type: req.Type}, func(line []byte) error {
		// A bufio.Writer keeps its first error.
		_, _ = replies.WriteString(api.EventPrefix)
		_, _ = replies.Write(line)
		_, err := replies.WriteString("}\n")
		return err
	})
	if flushErr := replies.Flush(); flushErr != nil {
		return flushErr
	}
	if err != nil {
		return api.Errorf(api.TryAgain, "reading the history: %v", err)
	}
	return nil
}

func (b Backend) ports(ctx context.Context, c *client) error {
	if b.History == nil {
		return errNoEngine
	}
	// Just after a start, every saved port would seem to be missing.
	if err := b.History.CatchUp(ctx); err != nil {
		return api.Errorf(api.TryAgain, "reading this host's ports: %v", err)
	}
	for _, port := range b.History.OwnPorts() {
		if err := c.send(api.Reply{Port: &port}); err != nil {
			return err
		}
	}
	return nil
}

func (b Backend) cables(c *client) error {
	if b.Resolver == nil {
		return nil
	}
	topology := b.Resolver.Files().Topology()
	for cable := range topology.AdapterCables() {
		far, _ := topology.Switch(cable.PeerGUID)
		reply := api.Cable{Port: cable.GUID, Switch: far.Name, SwitchGUID: cable.PeerGUID, SwitchPort: cable.PeerNumber}
		if err := c.send(api.Reply{Cable: &reply}); err != nil {
			return err
		}
	}
	return nil
}

// hosts sends the names of the peers in the history and in the cache, and of the files' hosts that are on the fabric.
func (b Backend) hosts(c *client) error {
	if b.History == nil {
		return errNoEngine
	}
	names := b.History.Peers()
	for _, entry := range b.Engine.Entries(query.Target{}) {
		names = append(names, b.nameOf(entry))
	}
	files := b.Resolver.Files()
	for host := range files.Hosts() {
		isOnLink := slices.ContainsFunc(files.LikelyOnFabric(host), b.Engine.Links().OnLink)
		if isOnLink || len(files.OwnPorts(host)) > 0 {
			names = append(names, host.Name)
		}
	}
	slices.Sort(names)
	own := b.Engine.Status().Config.Name
	for _, name := range slices.Compact(names) {
		if name == "" || name == own {
			continue
		}
		if err := c.send(api.Reply{Host: name}); err != nil {
			return err
		}
	}
	return nil
}

func (b Backend) pools(c *client) error {
	if b.Engine == nil {
		return errNoEngine
	}
	for _, known := range b.Engine.Pools() {
		pool := api.Pool{Name: known.Name}
		for _, m := range known.Members {
			pool.Members = append(pool.Members, api.Member{Node: m.Node, Name: m.Name, Port: m.Port, Live: m.IsLive})
		}
		if err := c.send(api.Reply{Pool: &pool}); err != nil {
			return err
		}
	}
	return nil
}

func (b Backend) simulate(fault []string) error {
	if b.Simulator == nil {
		return api.Errorf(api.BadRequest, "only a server with the option `simulate` makes faults")
	}
	if err := b.Simulator.MakeFault(fault); err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}
	return nil
}
