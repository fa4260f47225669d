package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const ownPortsVersion = 1

// gonePrefix starts the name of a missing port whose own name another port has taken.
const gonePrefix = "gone-"

// ownPorts follows this host's ports, for its metrics and its health. It remembers which have been
// active, and how fast, so that a port that is down or gone stays a fault for as long as it is.
type ownPorts struct {
	file state.File[[]savedPort]

	mu    sync.Mutex
	ports map[hw.GUID]*ownPort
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
	return &ownPorts{file: state.NewFile[[]savedPort](folder, name, ownPortsVersion), ports: map[hw.GUID]*ownPort{}}
}

func (o *ownPorts) load() {
	saved := o.file.Load()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range saved {
		port := api.Port{Device: s.Device, Port: s.Port, GUID: s.GUID, BestRate: s.BestRate}
		o.ports[port.GUID] = &ownPort{Port: port}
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
	// A port can have several endpoints. One that has never been read has no name.
	present := map[hw.GUID]query.ObservedPort{}
	for _, observed := range slices.Backward(own.Ports) {
		if observed.Device.Device != "" {
			present[observed.GUID] = observed
		}
	}
	for _, guid := range slices.Sorted(maps.Keys(present)) {
		p := o.portFor(present[guid], present)
		if hasNewSM := p.update(present[guid]); hasNewSM {
			events = append(events, p.event(own, api.SMChanged))
		}
	}
	o.markMissing(present)
	o.count(made)
	if after := o.toSave(); !slices.Equal(before, after) {
		o.file.Save(after)
	}
	return events
}

// portFor goes by the GUID, since a new driver or a lost adapter changes the names of ports.
// A new port takes the record of a missing one, because it is probably that one's replacement.
func (o *ownPorts) portFor(observed query.ObservedPort, present map[hw.GUID]query.ObservedPort) *ownPort {
	p := o.ports[observed.GUID]
	if p == nil {
		p = new(ownPort)
		if replaced := o.replacedBy(observed.Device, present); replaced != nil {
			p.BestRate = replaced.BestRate
			delete(o.ports, replaced.GUID)
		}
	}
	p.Device = observed.Device.Device
	p.Port.Port = observed.Device.Number
	p.GUID = observed.GUID
	o.ports[p.GUID] = p
	return p
}

// replacedBy returns the missing port that had a name, or else one that has lost its own name, or nil.
func (o *ownPorts) replacedBy(name hw.PortID, present map[hw.GUID]query.ObservedPort) *api.Port {
	var nameless *api.Port
	for _, p := range o.sorted() {
		_, isPresent := present[p.GUID]
		switch {
		case isPresent:
		case p.PortID() == name:
			return &p
		case strings.HasPrefix(p.Device, gonePrefix) && p.Port == name.Number:
			nameless = cmp.Or(nameless, &p)
		}
	}
	return nameless
}

func (o *ownPorts) markMissing(present map[hw.GUID]query.ObservedPort) {
	takenNames := map[hw.PortID]bool{}
	for _, observed := range present {
		takenNames[observed.Device] = true
	}
	for guid, p := range o.ports {
		if _, isPresent := present[guid]; isPresent {
			continue
		}
		p.State = 0
		p.Rate = 0
		if takenNames[p.PortID()] {
			p.Device = gonePrefix + guid.String()
		}
		if p.BestRate == 0 {
			delete(o.ports, guid)
		}
	}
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
		p := o.ports[e.GUID]
		switch {
		case p == nil:
		case e.Type == api.PortDown && e.Cause != api.DownAtStart:
			p.Downs += uint64(e.Times())
		case e.Type == api.LIDMoved && e.Old != "":
			p.LIDChanges++
		}
	}
}
