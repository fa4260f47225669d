package history

import (
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// maxKnown bounds the ports, the hosts and the IPs that are remembered. It is above the ports of the largest real fabric.
const maxKnown = 1 << 18

// known is the last that has been heard of each port, host and IP. An event is what changes it.
type known struct {
	nameOf Namer
	ports  map[hw.GUID]portState
	hosts  map[hw.GUID]hostState
	early  map[hw.GUID]earlyDowns
	// holders has a hash of each IP's port and host name.
	holders map[ipKey]uint32
	seed    maphash.Seed
	// ownPorts has the ports that this host had when it was last observed.
	ownPorts []hw.GUID
}

// A portState is small, since there is one for each port of the cluster.
type portState struct {
	owner  unique.Handle[owner]
	device unique.Handle[hw.PortID]
	// unsureSince, unless it is zero, is the Unix time from which the LID may have moved without our hearing of it.
	unsureSince uint32
	rate        hw.Rate
	lid         hw.LID
	// downs is its host's own count. That starts again with each run of the host's engine.
	downs uint16
	run   runTag
	isUp  bool
}

// A runTag tells a host's runs apart in few bytes. It is zero if the run is unknown.
type runTag uint16

func tagOf(run uint64) runTag {
	if run == 0 {
		return 0
	}
	return runTag(run%math.MaxUint16) + 1
}

// earlyDowns are downs of one port that a check or the SM has shown before its host has counted them.
type earlyDowns struct {
	count int
	// deniedAt is when the host first said that the port is active, with its count unchanged. It may be zero.
	deniedAt time.Time
}

// counterDelay is longer than a host takes to read its ports' counters.
const counterDelay = 10 * time.Second

// pending returns how many of the downs the host may still count. The others were false alarms.
func (d earlyDowns) pending(now time.Time) int {
	if !d.deniedAt.IsZero() && now.Sub(d.deniedAt) > counterDelay {
		return 0
	}
	return d.count
}

// An owner is the host of a port. Its node is zero if no engine has listed the port.
type owner struct {
	node hw.GUID
	name string
}

type hostState struct {
	// run is that of its engine when that was last heard.
	run uint64
	// pools has the names of its services, with spaces between them.
	pools unique.Handle[string]
}

func (h hostState) poolNames() []string {
	if h.pools == (unique.Handle[string]{}) {
		return nil
	}
	return strings.Fields(h.pools.Value())
}

type ipKey struct {
	ip   [16]byte
	pkey hw.PKey
}

func newKnown(nameOf Namer) *known {
	return &known{
		nameOf:  nameOf,
		ports:   map[hw.GUID]portState{},
		hosts:   map[hw.GUID]hostState{},
		early:   map[hw.GUID]earlyDowns{},
		holders: map[ipKey]uint32{},
		seed:    maphash.MakeSeed(),
	}
}

func (k *known) holderHash(port hw.GUID, name string) uint32 {
	return uint32(maphash.Comparable(k.seed, owner{port, name}))
}

// replay applies an event, whether it is new or comes from the store.
func (k *known) replay(e *api.Event) {
	switch e.Type {
	case api.PortSeen, api.PortDown, api.PortUp, api.LIDMoved, api.RateChanged:
		k.replayPort(e)
	case api.HostStarted, api.MemberJoined, api.MemberLeft:
		k.replayHost(e)
	case api.ServerStarted:
		k.noteGap(e.After)
	}
	for _, ip := range e.IPs {
		setBounded(k.holders, ipKey{ip.As16(), e.PKey}, k.holderHash(e.GUID, e.Name))
	}
}

func (k *known) replayPort(e *api.Event) {
	p, exists := k.ports[e.GUID]
	p.owner = unique.Make(owner{e.Node, e.Name})
	p.device = unique.Make(hw.PortID{Device: e.Device, Number: e.Port})
	p.lid = e.LID
	p.rate = e.Rate
	if e.Downs != p.downs {
		delete(k.early, e.GUID)
	}
	p.downs = e.Downs
	p.run = tagOf(k.hosts[e.Node].run)
	switch {
	case e.Type == api.PortSeen:
		p.isUp = e.New == stateUp
	case e.Type == api.PortDown, e.Type == api.PortUp:
		p.isUp = e.Type == api.PortUp
	case !exists:
		p.isUp = true
	}
	isFromHost := e.Cause == string(query.ByItsHost) || e.Cause == api.DownAtStart
	if e.Type == api.PortDown && !isFromHost {
		setBounded(k.early, e.GUID, earlyDowns{count: k.early[e.GUID].pending(e.Time) + 1})
	}
	isAnnounced := e.Device != ""
	if !isAnnounced && (e.Type == api.PortSeen || e.Type == api.LIDMoved) {
		p.unsureSince = uint32(e.Time.Unix())
	}
	setBounded(k.ports, e.GUID, p)
}

func (k *known) replayHost(e *api.Event) {
	h := k.hosts[e.Node]
	pools := h.poolNames()
	switch e.Type {
	case api.HostStarted:
		h.run, _ = strconv.ParseUint(e.New, 16, 64) // After a damaged line, the host is only seen to start once more.
	case api.MemberJoined:
		pools = append(pools, e.New)
	case api.MemberLeft:
		pools = slices.DeleteFunc(pools, func(pool string) bool { return pool == e.Old })
	}
	slices.Sort(pools)
	h.pools = unique.Make(strings.Join(slices.Compact(pools), " "))
	setBounded(k.hosts, e.Node, h)
}

// noteGap takes the start of a time in which this server was not listening.
func (k *known) noteGap(from time.Time) {
	for guid, p := range k.ports {
		if p.unsureSince == 0 && !from.IsZero() {
			p.unsureSince = uint32(from.Unix())
			k.ports[guid] = p
		}
	}
}

func setBounded[K comparable, V portState | hostState | earlyDowns | uint32](m map[K]V, key K, value V) {
	if _, exists := m[key]; exists || len(m) < maxKnown {
		m[key] = value
	}
}
