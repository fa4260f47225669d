package past

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An ID is a LID, a port's GUID or an IP. One of them is set.
type ID struct {
	LID  hw.LID
	GUID hw.GUID
	IP   netip.Addr
}

// A Tenure is the time for which one port had an ID.
type Tenure struct {
	Port
	// From is when the server first heard of it. Until is when the server heard of its end, or zero.
	From  time.Time `json:"from"`
	Until time.Time `json:"until,omitzero"`
	// mayStart is before From if the change came while the server could not hear of it.
	mayStart time.Time
}

// mayCover reports whether the port had the ID at a time, or may have had it.
func (t *Tenure) mayCover(at time.Time) bool {
	hasEnded := !t.Until.IsZero() && !at.Before(t.Until)
	// A port that comes up is first reported with its old LID, and in the same moment with its new one.
	return !at.Before(t.mayStart) && !hasEnded && !t.Until.Equal(t.From)
}

// Tenures says who has had each ID. Once it is made, many goroutines may use it at once.
type Tenures struct {
	// of has each ID's tenures, oldest first. Ports in separate subnets can have one LID at the same time.
	of map[ID][]*Tenure
	// lids has each port's tenures of LIDs, oldest first.
	lids map[hw.GUID][]lidTenure
	// holders has the tenure of each IP that has not ended.
	holders map[partitionIP]*Tenure
	// down has the ports whose link is down.
	down map[hw.GUID]bool
	// starts has the events with which the server started listening.
	starts []api.Event
}

type lidTenure struct {
	*Tenure
	lid hw.LID
}

type partitionIP struct {
	ip   netip.Addr
	pkey hw.PKey
}

// NewTenures takes the events, oldest first.
func NewTenures(events []api.Event) *Tenures {
	t := &Tenures{of: map[ID][]*Tenure{}, lids: map[hw.GUID][]lidTenure{}, holders: map[partitionIP]*Tenure{}, down: map[hw.GUID]bool{}}
	for i := range events {
		e := &events[i]
		if e.Type == api.ServerStarted {
			t.starts = append(t.starts, *e)
		}
		if e.GUID == 0 {
			continue
		}
		if e.Type == api.PortDown || e.Type == api.PortUp {
			t.down[e.GUID] = e.Type == api.PortDown
		}
		t.followGUID(e)
		t.followLID(e, events[0].Time)
		t.followIPs(e)
	}
	return t
}

func (t *Tenures) begin(id ID, e *api.Event) *Tenure {
	tenure := &Tenure{Port: portOf(e), From: e.Time, mayStart: e.Time}
	isChange := e.Type == api.LIDMoved || e.Type == api.IPClaimed
	if isChange && !e.After.IsZero() {
		tenure.mayStart = e.After
	}
	t.of[id] = append(t.of[id], tenure)
	return tenure
}

// goesOn reports whether an event is about the same host. If the tenure had no name so far, it takes the event's.
func (t *Tenure) goesOn(e *api.Event) bool {
	if t.Name == "" && t.GUID == e.GUID {
		t.Port = portOf(e)
	}
	if e.Name == "" {
		return t.GUID == e.GUID
	}
	return t.Name == e.Name
}

func (t *Tenures) followGUID(e *api.Event) {
	id := ID{GUID: e.GUID}
	if earlier := t.of[id]; len(earlier) > 0 {
		last := earlier[len(earlier)-1]
		if isSameHost := last.goesOn(e); isSameHost {
			return
		}
		last.Until = e.Time
	}
	t.begin(id, e)
}

func (t *Tenures) followLID(e *api.Event, historyStart time.Time) {
	// An event of another type only repeats the last LID that was known.
	isNews := e.Type == api.LIDMoved || e.Type == api.PortSeen || e.Type == api.PortUp
	earlier := t.lids[e.GUID]
	if e.LID == 0 || len(earlier) > 0 && !isNews {
		return
	}
	switch {
	case len(earlier) > 0:
		last := earlier[len(earlier)-1]
		isSameHost := last.goesOn(e)
		if isSameHost && last.lid == e.LID && last.Until.IsZero() {
			return
		}
		last.Until = cmp.Or(last.Until, e.Time)
	case oldLID(e) != 0:
		// The event in which the port got its old LID has been rotated out, so it is older than all others.
		old := t.begin(ID{LID: oldLID(e)}, e)
		old.From, old.mayStart, old.Until = historyStart, historyStart, e.Time
		earlier = append(earlier, lidTenure{old, oldLID(e)})
	}
	// The SM gives a dead port's LID to another.
	for _, other := range t.of[ID{LID: e.LID}] {
		if other.Until.IsZero() && t.down[other.GUID] {
			other.Until = e.Time
		}
	}
	t.lids[e.GUID] = append(earlier, lidTenure{t.begin(ID{LID: e.LID}, e), e.LID})
}

// followIPs counts an IP that moves between the ports of one host as staying.
func (t *Tenures) followIPs(e *api.Event) {
	for _, ip := range e.IPs {
		key := partitionIP{ip, e.PKey}
		if last := t.holders[key]; last != nil {
			if isSameHost := last.goesOn(e); isSameHost {
				continue
			}
			last.Until = e.Time
		}
		t.holders[key] = t.begin(ID{IP: ip}, e)
	}
}

// Of returns all the tenures of an ID, newest first.
func (t *Tenures) Of(id ID) []Tenure {
	var tenures []Tenure
	for _, tenure := range slices.Backward(t.of[id]) {
		if !tenure.Until.Equal(tenure.From) {
			tenures = append(tenures, *tenure)
		}
	}
	return tenures
}

// At returns the ports that had an ID at a time, or may have had it.
func (t *Tenures) At(id ID, at time.Time) []Port {
	var ports []Port
	for _, tenure := range t.of[id] {
		if tenure.mayCover(at) {
			ports = append(ports, tenure.Port)
		}
	}
	return ports
}

// HadOtherLID reports whether the history shows for certain that a port did not have a LID at a time.
func (t *Tenures) HadOtherLID(port hw.GUID, lid hw.LID, at time.Time) bool {
	hadOther := false
	for _, tenure := range t.lids[port] {
		if !tenure.mayCover(at) {
			continue
		}
		if tenure.lid == lid {
			return false
		}
		hadOther = hadOther || !t.mayHaveEndedUnheard(tenure.Tenure, at)
	}
	return hadOther
}

// mayHaveEndedUnheard reports whether a port may have got another LID by a time, with no event to show it.
func (t *Tenures) mayHaveEndedUnheard(tenure *Tenure, at time.Time) bool {
	if !tenure.Until.IsZero() {
		return false
	}
	announcesChanges := tenure.Device != ""
	wasAway := func(start api.Event) bool { return start.Time.After(tenure.From) && start.After.Before(at) }
	return !announcesChanges || slices.ContainsFunc(t.starts, wasAway)
}
