package sim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// A PortConfig describes a new port. Zero fields take working values.
type PortConfig struct {
	GUID hw.GUID // The default is unique in the fabric.
	LID  hw.LID  // The default is the rail's next.
	MTU  hw.MTU  // The default is 4096.
	Rate hw.Rate // The default is 100 Gb/s.
	LMC  uint8
	// Virtual makes it the port of a virtual function. Its paths then have a hop limit.
	Virtual bool
	// ShowsMTU lets the host read the MTU. By default only paths show it, as on Linux.
	ShowsMTU bool
}

const (
	firstGUID   hw.GUID = 0x0002c903_80000001
	defaultMTU          = 4096
	defaultRate         = 100 * hw.Gbps
)

var defaultPKeys = []hw.PKey{hw.DefaultPKey}

// A Port is the only port of an adapter, or the management port of a switch. It is cabled to a rail.
type Port struct {
	rail       *Rail
	interfaces []*Interface // They may belong to several hosts.
	pkeys      []hw.PKey    // Ports share this slice, so it is replaced and never changed in place.
	client     *sa.Client   // This is nil until the first query.
	ofSwitch   *switchInfo  // This is nil for an adapter's port.
	rejoinTime time.Duration
	guid       hw.GUID
	rate       hw.Rate
	lid        hw.LID
	mtu        hw.MTU
	adapter    uint16
	linkDowns  uint16
	lmc        uint8
	sl         uint8
	state      hw.PortState
	blackHole  bool
	noExtended bool
	deaf       bool
	virtual    bool
	showsMTU   bool
}

type switchInfo struct{ description string }

// AddPort gives the host an active port, a full member of the default partition.
// Its ports are named mlx5_0/1, mlx5_1/1 and so on.
func (h *Host) AddPort(r *Rail, cfg PortConfig) *Port {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	p := r.addPort(cfg)
	p.adapter = uint16(len(h.ports))
	h.ports = append(h.ports, p)
	return p
}

func (r *Rail) addPort(cfg PortConfig) *Port {
	p := &Port{
		rail:     r,
		pkeys:    defaultPKeys,
		guid:     cmp.Or(cfg.GUID, firstGUID+hw.GUID(r.fabric.ports)),
		rate:     cmp.Or(cfg.Rate, defaultRate),
		lid:      cmp.Or(cfg.LID, r.nextLID()),
		mtu:      cmp.Or(cfg.MTU, defaultMTU),
		lmc:      cfg.LMC,
		showsMTU: cfg.ShowsMTU,
		virtual:  cfg.Virtual,
		state:    hw.PortActive,
	}
	r.fabric.ports++
	r.ports[p.guid] = p
	return p
}

// Rail returns the rail that the port is cabled to.
func (p *Port) Rail() *Rail { return p.rail }

// Unplug pulls the cable. Only the hosts on this port, and the SM's subscribers, are told.
func (p *Port) Unplug() { p.SetState(hw.PortDown) }

// Plug puts the cable back, and the SM brings the port up at once.
func (p *Port) Plug() { p.SetState(hw.PortActive) }

// SetState sets the logical state. Only an active port carries packets.
func (p *Port) SetState(s hw.PortState) {
	p.change(func() {
		if s == hw.PortDown && p.state != hw.PortDown {
			p.linkDowns++
		}
		p.state = s
	})
}

// SetLID moves the port to another LID. Only the hosts on this port are told.
func (p *Port) SetLID(lid hw.LID) { p.change(func() { p.lid = lid }) }

// SetRate changes the link's speed.
func (p *Port) SetRate(rate hw.Rate) { p.change(func() { p.rate = rate }) }

// SetSL sets the service level of the paths that lead to this port.
func (p *Port) SetSL(sl uint8) { p.change(func() { p.sl = sl }) }

// SetGUID changes the port GUID, as is done to a virtual function. A port with
// GUID zero carries nothing.
func (p *Port) SetGUID(guid hw.GUID) {
	p.change(func() {
		delete(p.rail.ports, p.guid)
		p.guid = guid
		if guid != 0 {
			p.rail.ports[guid] = p
		}
	})
}

// SetPKeys replaces the P_Key table. A P_Key without its top bit makes a limited
// member, and an interface whose partition is missing loses its carrier.
func (p *Port) SetPKeys(table ...hw.PKey) { p.change(func() { p.pkeys = slices.Clone(table) }) }

// SetBlackHole makes the port lose all traffic, both ways, while its hosts and
// the SA still take it for active.
func (p *Port) SetBlackHole(on bool) { p.change(func() { p.blackHole = on }) }

// SetDeaf makes the port receive nothing, while it goes on sending. No host is told.
func (p *Port) SetDeaf(on bool) { p.change(func() { p.deaf = on }) }

// SetRejoinTime sets how long the port's interfaces take to rejoin their groups after
// an SM restart. Meanwhile they keep their carrier, and carry nothing.
func (p *Port) SetRejoinTime(d time.Duration) { p.change(func() { p.rejoinTime = d }) }

func (p *Port) rejoining() bool {
	return p.rejoinTime > 0 && time.Since(p.rail.restartedAt) < p.rejoinTime
}

// BlockExtendedGroup keeps the port out of every group but the broadcast ones,
// both ways, as an SM does that refuses the join. No host is told.
func (p *Port) BlockExtendedGroup(on bool) { p.change(func() { p.noExtended = on }) }

// change applies a change that only the hosts on this port, and the SM, can see.
func (p *Port) change(apply func()) {
	f := p.rail.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	wasActive := p.active()
	apply()
	if p.active() != wasActive {
		p.rail.report(hw.Trap{Port: p.guid, InService: p.active()})
	}
	for _, i := range p.interfaces {
		i.host.reportInterfaces()
	}
}

func (p *Port) id() hw.PortID {
	return hw.PortID{Device: "mlx5_" + strconv.Itoa(int(p.adapter)), Number: 1}
}

func (p *Port) gid() hw.GID { return hw.NewGID(p.rail.prefix, p.guid) }

func (p *Port) snapshot() hw.Port {
	port := hw.Port{
		ID:              p.id(),
		State:           p.state,
		LID:             p.lid,
		LMC:             p.lmc,
		Rate:            p.rate,
		SMLID:           p.rail.smLID,
		Reregistrations: p.rail.restarts,
		Virtual:         p.virtual,
		LinkDowns:       p.linkDowns,
	}
	if p.showsMTU {
		port.MTU = p.mtu
	}
	return port
}

func (p *Port) active() bool { return p.state == hw.PortActive && p.lid.IsUnicast() && p.guid != 0 }

// hasLID reports whether a LID is in the range that the port's LMC gives it.
func (p *Port) hasLID(lid hw.LID) bool { return p.lid>>p.lmc == lid>>p.lmc }

// carries reports whether packets can pass through the port.
func (p *Port) carries() bool { return p.active() && !p.blackHole }

// membership returns the table's entry for a partition, or zero.
func (p *Port) membership(pkey hw.PKey) hw.PKey {
	for _, entry := range p.pkeys {
		if entry.Partition() == pkey.Partition() {
			return entry
		}
	}
	return 0
}

// join adds a partition to the P_Key table, unless it is there.
func (p *Port) join(pkey hw.PKey) {
	if p.membership(pkey) == 0 {
		p.pkeys = append(slices.Clip(p.pkeys), pkey)
	}
}

// shares reports whether two ports may talk within a partition: both must be
// members, and one a full member.
func (p *Port) shares(other *Port, pkey hw.PKey) bool {
	ours := p.membership(pkey)
	theirs := other.membership(pkey)
	bothMembers := ours != 0 && theirs != 0
	oneFullMember := ours == pkey.Partition() || theirs == pkey.Partition()
	return p.rail == other.rail && bothMembers && oneFullMember
}

// description returns the adapter's node description: what rdma-ndd writes on a host
// that has a name, or else the factory's text.
func (p *Port) description() string {
	if len(p.interfaces) == 0 || p.interfaces[0].host.name == "" {
		return "MT4123 ConnectX6 Mellanox Technologies"
	}
	return p.interfaces[0].host.name + " " + p.id().Device
}
