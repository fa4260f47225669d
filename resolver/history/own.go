package history

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const ownPortsVersion = 1

// ownPorts follows this host's ports, for its metrics and its health. It remembers which have been
// active, and how fast, so that a port that is down or gone stays a fault for as long as it is.
type ownPorts struct {
	file state.File[[]savedPort]

	mu    sync.Mutex
	ports map[hw.PortID]*ownPort
}

// A savedPort is a port that has been active.
type savedPort struct {
	Device   string  `json:"dev"`
	Port     uint8   `json:"port"`
	GUID     hw.GUID `json:"guid"`
	BestRate hw.Rate `json:"best_rate_mbps"`
}

type ownPort struct {
	api.Port
	// smLID is zero until the port has had an SM.
	smLID      hw.LID
	smRestarts uint32
}

func newOwnPorts(folder *state.Folder, name string) *ownPorts {
	return &ownPorts{file: state.NewFile[[]savedPort](folder, name, ownPortsVersion), ports: map[hw.PortID]*ownPort{}}
}

func (o *ownPorts) load() {
	saved := o.file.Load()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range saved {
		port := api.Port{Device: s.Device, Port: s.Port, GUID: s.GUID, BestRate: s.BestRate}
		o.ports[port.PortID()] = &ownPort{Port: port}
	}
}

func (o *ownPorts) list() []api.Port {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sorted()
}

func (o *ownPorts) sorted() []api.Port {
	var ports []api.Port
	for _, p := range o.ports {
		ports = append(ports, p.Port)
	}
	slices.SortFunc(ports, func(a, b api.Port) int {
		// A shorter name goes first, which puts mlx5_10 after mlx5_9.
		return cmp.Or(cmp.Compare(len(a.Device), len(b.Device)), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Port, b.Port))
	})
	return ports
}

func (o *ownPorts) toSave() []savedPort {
	var saved []savedPort
	for _, p := range o.sorted() {
		if p.BestRate != 0 {
			saved = append(saved, savedPort{p.Device, p.Port, p.GUID, p.BestRate})
		}
	}
	return saved
}

// follow takes this host's state, and the events that it has made. It returns those that only this host can see.
func (o *ownPorts) follow(own timedObservation, made []api.Event) (events []api.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	before := o.toSave()
	present := map[*ownPort]bool{}
	for _, observed := range own.Ports {
		p := o.portFor(observed)
		if p == nil || present[p] {
			continue
		}
		present[p] = true
		if hasNewSM := p.update(observed); hasNewSM {
			events = append(events, p.event(own, api.SMChanged))
		}
	}
	for id, p := range o.ports {
		if present[p] {
			continue
		}
		p.State = 0
		p.Rate = 0
		if p.BestRate == 0 {
			delete(o.ports, id)
		}
	}
	o.count(made)
	if after := o.toSave(); !slices.Equal(before, after) {
		o.file.Save(after)
	}
	return events
}

// portFor returns nil for a port that has no name, because it has never been read. A new driver can give
// a port another name, and a new adapter can take an old one's. Either way the port keeps its best rate.
func (o *ownPorts) portFor(observed query.ObservedPort) *ownPort {
	if observed.Device.Device == "" {
		return nil
	}
	p := o.ports[observed.Device]
	for id, other := range o.ports {
		if other.GUID == observed.GUID && id != observed.Device {
			delete(o.ports, id)
			p = other
		}
	}
	if p == nil {
		p = new(ownPort)
	}
	p.Device = observed.Device.Device
	p.Port.Port = observed.Device.Number
	p.GUID = observed.GUID
	o.ports[observed.Device] = p
	return p
}

// update reports whether the port's SM has moved or restarted.
func (p *ownPort) update(observed query.ObservedPort) (hasNewSM bool) {
	p.State = observed.State
	p.LID = observed.LID
	if observed.IsActive || observed.State != hw.PortActive {
		p.Rate = observed.Rate
	}
	p.BestRate = max(p.BestRate, p.Rate)
	if observed.State != hw.PortActive {
		p.smRestarts = observed.SMRestarts // The SM asks a port that it brings up to register, too.
		return false
	}
	hasNewSM = p.smLID != 0 && (observed.SMLID != p.smLID || observed.SMRestarts != p.smRestarts)
	if hasNewSM {
		p.SMChanges++
	}
	p.smLID = observed.SMLID
	p.smRestarts = observed.SMRestarts
	return hasNewSM
}

func (p *ownPort) event(own timedObservation, what api.EventType) api.Event {
	return api.Event{
		Time: own.at, Type: what, Kind: what.Kind(true), Node: own.Node, Name: own.Name,
		Device: p.Device, Port: p.Port.Port, GUID: p.GUID, LID: p.LID, New: p.smLID.String(),
	}
}

func (o *ownPorts) count(events []api.Event) {
	for _, e := range events {
		p := o.ports[hw.PortID{Device: e.Device, Number: e.Port}]
		switch {
		case p == nil:
		case e.Type == api.PortDown:
			p.Downs += uint64(e.Times())
		case e.Type == api.LIDMoved && e.Old != "":
			p.LIDChanges++
		}
	}
}
