package api

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// EventFormat is the version of an Event's form, on the socket and in the history's files.
	EventFormat = 1
	// EventPrefix starts each reply that has an event.
	EventPrefix = `{"event":`
)

// An EventType says what has happened.
type EventType string

// The types of event.
const (
	PortSeen      EventType = "port_seen"
	PortDown      EventType = "port_down"
	PortUp        EventType = "port_up"
	LIDMoved      EventType = "lid_moved"
	RateChanged   EventType = "rate_changed"
	IPClaimed     EventType = "ip_claimed"
	SMChanged     EventType = "sm_changed"
	HostStarted   EventType = "host_started"
	HostStopped   EventType = "host_stopped"
	HostSilent    EventType = "host_silent"
	HostForgotten EventType = "host_forgotten"
	Conflict      EventType = "conflict"
	TakeoverMoved EventType = "takeover"
	MemberJoined  EventType = "member_joined"
	MemberLeft    EventType = "member_left"
	ServerStarted EventType = "server_started"
	ServerStopped EventType = "server_stopped"
	EventsLost    EventType = "events_lost"
)

// kinds has the coarser Kind of each type of event, for a peer. Any other type is "changed".
var kinds = map[EventType]string{
	PortSeen:      "learned",
	HostStarted:   "learned",
	PortDown:      "withdrawn",
	PortUp:        "restored",
	HostStopped:   "goodbye",
	HostForgotten: "forgotten",
	Conflict:      "conflict",
	TakeoverMoved: "takeover",
}

// Kind returns the Kind of an event of this type, about a peer or about the server's own host.
func (t EventType) Kind(isOwn bool) string {
	if isOwn && t != TakeoverMoved && t != Conflict {
		return "local"
	}
	return cmp.Or(kinds[t], "changed")
}

// An Event is a change to a peer or to the server's own host. Unknown values are left out.
type Event struct {
	// The history finds these three at the start of a line, so they must stay first.
	Format int       `json:"v"`
	Time   time.Time `json:"time"`
	Type   EventType `json:"type"`

	Kind string `json:"kind"`
	// Number grows with each event of one server, also across its restarts.
	Number uint64  `json:"n"`
	Node   hw.GUID `json:"node,omitzero"`
	Name   string  `json:"name,omitempty"`

	// These describe the port, as it is after the event.
	Device string  `json:"dev,omitempty"`
	Port   uint8   `json:"port,omitzero"`
	GUID   hw.GUID `json:"guid,omitzero"`
	LID    hw.LID  `json:"lid,omitzero"`
	Rate   hw.Rate `json:"rate_mbps,omitzero"`
	// Downs is the port's own host's count of its downs.
	Downs uint16 `json:"downs,omitzero"`
	// IPs has those that the port has newly taken, in the partition PKey.
	IPs  []netip.Addr `json:"ips,omitempty"`
	PKey hw.PKey      `json:"pkey,omitzero"`

	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
	Cause string `json:"cause,omitempty"`
	// Count is set if the event stands for several of its type.
	Count int `json:"count,omitzero"`
	// After is set if the change came at an unknown moment between that time and Time.
	After time.Time `json:"after,omitzero"`

	// Detail is for people to read. In the history it is left out where Describe can work it out.
	Detail string `json:"detail,omitempty"`
	// Missed counts the events dropped before this one, because the watcher was slow.
	Missed int `json:"missed,omitempty"`
}

// Times returns how many events this one stands for.
func (e *Event) Times() int { return max(1, e.Count) }

// PortName returns what the port's own host calls it, or else its GUID. It returns "" if the event has no port.
func (e *Event) PortName() string {
	switch {
	case e.Device != "":
		return hw.PortID{Device: e.Device, Number: e.Port}.String()
	case e.GUID != 0:
		return e.GUID.String()
	}
	return ""
}

// DownAtStart is the cause of a down that a host finds as its ibarp starts. That is
// usually a link that has yet to train after a boot, so it does not count as a flap.
const DownAtStart = "start"

var causes = map[string]string{
	DownAtStart: ", as its ibarp found at its start",
	"check":     ", as a check has found",
	"sm":        ", as the SM reports",
	"removed":   ": its host no longer has it",
}

// Describe says what has happened, in words.
func (e *Event) Describe() string {
	text := cmp.Or(e.Detail, e.describeType())
	if e.Detail == "" && e.Count > 1 {
		text += " (" + strconv.Itoa(e.Count) + " times)"
	}
	if e.Detail == "" && e.Type != ServerStarted && !e.After.IsZero() {
		text += ", at some time since " + e.After.Local().Format(time.DateTime)
	}
	return text
}

func (e *Event) describeType() string {
	port := e.PortName()
	switch e.Type {
	case PortSeen:
		return port + " is " + e.New + e.portFacts()
	case PortDown:
		return port + " went down" + causes[e.Cause]
	case PortUp:
		return port + " came up" + causes[e.Cause]
	case LIDMoved:
		return port + " has LID " + e.New + replacing(e.Old)
	case RateChanged:
		return port + " runs at " + e.New + " Gb/s" + replacing(e.Old)
	case IPClaimed:
		return port + " has taken " + joinIPs(e.IPs)
	case SMChanged:
		return port + " has a new SM, at LID " + e.New
	case HostStarted:
		return "its ibarp is heard for the first time since it started"
	case HostStopped:
		return "ibarp has stopped"
	case HostSilent:
		return "ibarp does not answer"
	case MemberJoined:
		return "joined the pool " + e.New
	case MemberLeft:
		return "left the pool " + e.Old
	case ServerStarted:
		return e.describeStart()
	case ServerStopped:
		return "this server has stopped listening"
	case EventsLost:
		return "news was lost, because it came faster than it was recorded"
	}
	return string(e.Type)
}

func (e *Event) describeStart() string {
	if e.After.IsZero() {
		return "this server has started listening"
	}
	return "this server is listening again, after a gap of " + e.Time.Sub(e.After).Round(time.Second).String()
}

func (e *Event) portFacts() string {
	facts := ""
	if e.LID != 0 {
		facts += ", LID " + e.LID.String()
	}
	if e.Rate != 0 {
		facts += ", " + e.Rate.String() + " Gb/s"
	}
	if len(e.IPs) > 0 {
		facts += ", " + joinIPs(e.IPs)
	}
	return facts
}

func replacing(old string) string {
	if old == "" {
		return ""
	}
	return " in place of " + old
}

func joinIPs(ips []netip.Addr) string { return strings.Trim(fmt.Sprint(ips), "[]") }
