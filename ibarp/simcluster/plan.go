package simcluster

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A Node describes one host of a cluster.
type Node struct {
	Name string
	// GUID is its IPoIB GUID, which is that of its first port.
	GUID   hw.GUID
	Legacy bool
	// IPs are the addresses that it starts with, one for each rail.
	IPs  [rails]netip.Addr
	Host *sim.Host
	// Interfaces are the ones that it has now, at first one for each rail.
	Interfaces []*sim.Interface
	// Engine is nil for node01, a legacy host, a stand-in and a host with no power.
	Engine *ibarp.Engine
}

// Node describes host n, which must be from 1 to Len.
func (c *Cluster) Node(n int) Node {
	host := c.hosts[n-1]
	node := Node{
		Name: nameOf(n), GUID: guidOf(n, 0), Legacy: isLegacy(n),
		Host: host, Interfaces: host.Interfaces(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.engines[n]; d != nil {
		node.Engine = d.engine
	}
	for r := range node.IPs {
		node.IPs[r] = c.plan.prefix(n, r).Addr()
	}
	return node
}

const (
	legacyEvery = 4
	network     = 10 << 24
	guidBase    = hw.GUID(0x0002c903_00000000)
	guidStride  = 0x10
	// railLIDOffset lets the rails share LIDs without a host having one LID twice.
	railLIDOffset = 100

	gpuPorts = 8
	gpuRate  = 400 * hw.Gbps
	// firstGPULID keeps the LIDs of a small cluster's GPU rails apart from its others.
	firstGPULID = 1001
)

// A plan gives each host of a cluster of this size its addresses, and reads a
// host's number back from them, so that no table is needed.
type plan int

func isLegacy(n int) bool { return n%legacyEvery == 0 }

func isAwarePeer(n int) bool { return n != 1 && !isLegacy(n) }

// demo is the service of a pool to try.
var demo = query.Service{Name: "demo", Port: 7471}

func isDemoMember(n int) bool { return 5 <= n && n <= 7 }

func nameOf(n int) string { return fmt.Sprintf("node%02d", n) }

func guidOf(n, rail int) hw.GUID { return guidBase + hw.GUID(n*guidStride+rail+1) }

// lidOf wraps round, as the largest clusters outgrow a real subnet.
func lidOf(n, rail int) hw.LID { return hw.LID((n-1+rail*railLIDOffset)%int(hw.MaxLID-1) + 1) }

// hostBits leaves room for the broadcast address.
func (p plan) hostBits() int { return max(8, bits.Len(uint(p)+1)) }

func (p plan) prefix(n, rail int) netip.Prefix {
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], uint32(network+rail<<p.hostBits()+n))
	return netip.PrefixFrom(netip.AddrFrom4(ip), 32-p.hostBits())
}

func (p plan) build(f *sim.Fabric, on [rails]*sim.Rail, n int) *sim.Host {
	host := f.AddHost()
	host.SetName(nameOf(n))
	for r, rail := range on {
		// A stand-in has no engine to ask the SA for its MTU, and "paths derive" needs that.
		port := host.AddPort(rail, sim.PortConfig{GUID: guidOf(n, r), LID: lidOf(n, r), ShowsMTU: true})
		host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{p.prefix(n, r)}})
	}
	return host
}

func addBarePorts(host *sim.Host, on *sim.Rail, n, count int) {
	for k := range count {
		lid := hw.LID(firstGPULID + (n-1)*gpuPorts + k)
		port := host.AddPort(on, sim.PortConfig{GUID: guidOf(n, rails+k), LID: lid, Rate: gpuRate, ShowsMTU: true})
		host.AddInterface(port, sim.InterfaceConfig{}).SetUp(false)
	}
}

// askedFor returns the numbers of the hosts that a question asks for.
func (p plan) askedFor(q query.Target) (hosts []int) {
	for n := 1; q.Pool == demo.Name && n <= min(int(p), DefaultHosts); n++ {
		if isDemoMember(n) {
			hosts = append(hosts, n)
		}
	}
	if n, ok := p.find(q); ok {
		hosts = append(hosts, n)
	}
	return hosts
}

// find returns the number of the host that a question asks for.
func (p plan) find(q query.Target) (n int, ok bool) {
	switch {
	case q.IP.Is4():
		n = int(binary.BigEndian.Uint32(q.IP.AsSlice()) % (1 << p.hostBits()))
		ok = q.IP == p.prefix(n, 0).Addr() || q.IP == p.prefix(n, 1).Addr()
	case q.GUID != 0:
		n = int((q.GUID - guidBase) / guidStride)
		ok = guidOf(n, 0) <= q.GUID && q.GUID < guidOf(n, rails+gpuPorts)
	default:
		n, _ = strconv.Atoi(strings.TrimPrefix(q.Name, "node"))
		ok = q.Name == nameOf(n)
	}
	return n, ok && n >= 1 && n <= int(p)
}
