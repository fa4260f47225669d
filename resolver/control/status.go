package control

import (
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/traps"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

var pathModes = map[ibarp.PathMode]string{
	ibarp.PathsAuto:   "auto",
	ibarp.PathsSA:     "sa",
	ibarp.PathsDerive: "derive",
	ibarp.PathsOff:    "off",
}

func (b Backend) status(uptime time.Duration) *api.Status {
	status := &api.Status{
		Version: b.Version, Zone: b.Zone, DNS: b.DNS, Uptime: api.SecondsOf(uptime),
		Simulated: b.Simulated, KernelPaths: b.KernelPaths,
	}
	if b.Engine != nil {
		status.Engine = engineStatus(b.Engine)
	}
	if b.Takeover != nil {
		status.Takeover = takeoverStatus(b.Takeover.Status())
	}
	if b.KernelARP != nil {
		status.KernelARP = kernelARPStatus(b.KernelARP)
	}
	if b.Traps != nil {
		status.Traps = trapsStatus(b.Traps.Status())
	}
	if b.Unmatched != nil {
		status.Unmatched = b.Unmatched()
	}
	return status
}

func kernelARPStatus(mender *neighbours.Mender) *api.KernelARP {
	stats := mender.Stats()
	return &api.KernelARP{Answered: stats.Answered, Declined: stats.Declined, Entries: stats.Supplied, Problem: textOf(mender.Trouble())}
}

func trapsStatus(ports []traps.PortStatus) *api.Traps {
	status := &api.Traps{Ports: []api.TrapPort{}}
	for _, p := range ports {
		port := api.TrapPort{Device: p.Port.Device, Port: p.Port.Number, Subscribed: p.Subscribed, Problem: textOf(p.Err)}
		status.Ports = append(status.Ports, port)
	}
	return status
}

// textOf returns "" for no error.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func engineStatus(engine *ibarp.Engine) *api.Engine {
	status := engine.Status()
	cfg := status.Config
	e := &api.Engine{
		Name:         cfg.Name,
		GUID:         status.GUID,
		Paths:        pathModes[cfg.Paths],
		Refresh:      api.SecondsOf(cfg.Refresh),
		Capacity:     cfg.Capacity,
		Mark:         cfg.Mark,
		AwareWindow:  api.SecondsOf(status.AwareWindow),
		LegacyWindow: api.SecondsOf(status.LegacyWindow),
		Interfaces:   []api.Interface{},
		Counters:     counters(engine.Stats()),
	}
	if err := engine.Ready(); err != nil {
		e.NotReady = err.Error()
	}
	for _, service := range status.Services {
		e.Published = append(e.Published, api.Service(service))
	}
	for _, local := range status.Interfaces {
		i := api.InterfaceOf(&local.Interface)
		i.HeardExtended = local.HeardExtended
		i.Deriving = local.Deriving
		i.SARoundTrip = api.SecondsOf(local.SARoundTrip)
		i.Rejoining = local.Rejoining
		e.Interfaces = append(e.Interfaces, i)
	}
	return e
}

func counters(stats ibarp.Stats) api.Counters {
	c := api.Counters{
		Level1:         api.Level(stats.Level1),
		Level2:         api.Level(stats.Level2),
		Endpoints:      stats.Endpoints,
		EndpointStates: stats.EndpointStates,
		Evictions:      stats.Evictions,
		Pending:        stats.Pending,
		Services:       stats.Services,
		Withheld:       stats.Withheld,
		Messages:       map[string]map[string]uint64{},
		Drops:          stats.Drops,
		Conflicts:      stats.Conflicts,
		PathQueries:    stats.PathQueries,
		Reports:        stats.ReportsFromSA + stats.ReportsFromPeers,
	}
	for class, count := range stats.Messages {
		flow := class.Group + " " + class.Direction
		if c.Messages[flow] == nil {
			c.Messages[flow] = map[string]uint64{}
		}
		c.Messages[flow][class.Kind] = count
	}
	if latency := stats.PathLatency; latency.Count > 0 {
		c.PathLatency = api.SecondsOf(latency.Sum) / api.Seconds(latency.Count)
	}
	return c
}
