package neigh

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

func portAddr(port hw.GUID) hw.Addr {
	return hw.Addr{QPN: 0x48, GID: hw.NewGID(hw.DefaultPrefix, port)}
}

// A model is the cache as a plain list of endpoints, searched from end to end.
type model []*modelEndpoint

type modelEndpoint struct {
	guid      hw.GUID
	name      string
	addr      hw.Addr
	partition hw.PKey
	ips       []netip.Addr
}

func (m model) find(match func(*modelEndpoint) bool) *modelEndpoint {
	if i := slices.IndexFunc(m, match); i >= 0 {
		return m[i]
	}
	return nil
}

func (m model) nameOf(guid hw.GUID) string {
	if ep := m.find(func(ep *modelEndpoint) bool { return ep.guid == guid }); ep != nil {
		return ep.name
	}
	return ""
}

// A draw is one of few values each, so that operations collide often.
type draw struct {
	guid      hw.GUID
	name      string
	addr      hw.Addr
	partition hw.PKey
	ip        netip.Addr
}

func newDraw(r *rand.Rand) draw {
	d := draw{
		guid: hw.GUID(1 + r.IntN(4)), name: fmt.Sprint("n", r.IntN(3)), addr: portAddr(hw.GUID(1 + r.IntN(3))),
		partition: hw.DefaultPKey - hw.PKey(r.IntN(2)), ip: netip.AddrFrom4([4]byte{10, 0, 0, byte(r.IntN(6))}),
	}
	d.addr.QPN += hw.QPN(r.IntN(3))
	return d
}

func (d draw) isEndpoint(ep *modelEndpoint) bool {
	return ep.addr == d.addr && ep.partition == d.partition
}
func (d draw) isNamed(ep *modelEndpoint) bool { return ep.name == d.name }
func (d draw) isHolder(ep *modelEndpoint) bool {
	return ep.partition == d.partition && slices.Contains(ep.ips, d.ip)
}

// change makes one random change to both.
func (m *model) change(c *Index, r *rand.Rand) {
	d := newDraw(r)
	want, got := m.find(d.isEndpoint), c.Endpoint(d.addr, d.partition)
	switch op := r.IntN(12); {
	case want == nil:
		*m = append(*m, &modelEndpoint{guid: d.guid, name: m.nameOf(d.guid), addr: d.addr, partition: d.partition})
		c.add(c.ensureNode(d.guid), d.addr, d.partition).Listed = true
	case op < 5 && m.find(d.isHolder) == nil:
		want.ips = append(want.ips, d.ip)
		c.hold(got, d.ip)
	case op < 6 && d.isHolder(want):
		want.ips = slices.DeleteFunc(want.ips, func(ip netip.Addr) bool { return ip == d.ip })
		c.release(got, d.ip)
	case op == 6:
		want.ips = nil
		c.releaseAll(got)
	case op == 7 && want.guid != d.guid:
		want.guid, want.name = d.guid, m.nameOf(d.guid)
		c.move(got, c.ensureNode(d.guid))
	case op == 8 && m.find(d.isNamed) == nil:
		for _, ep := range *m {
			if ep.guid == want.guid {
				ep.name = d.name
			}
		}
		c.setName(got.Node, d.name)
	case op == 9:
		*m = slices.DeleteFunc(*m, d.isEndpoint)
		c.remove(got)
	case op == 10:
		*m = slices.DeleteFunc(*m, func(ep *modelEndpoint) bool { return ep.guid == want.guid })
		c.removeNode(got.Node)
	}
}

func agree(want *modelEndpoint, got *Endpoint) bool {
	if want == nil || got == nil {
		return want == nil && got == nil
	}
	return want.guid == got.Node.GUID && want.name == got.Node.Name && want.addr == got.Addr() && slices.Equal(want.ips, got.IPs)
}

func TestIndexAgreesWithModel(t *testing.T) {
	for seed := range uint64(50) {
		r, c, m := rand.New(rand.NewPCG(seed, 0)), &New(nil, nil).Index, model{}
		for step := range 300 {
			m.change(c, r)
			for range 10 {
				d := newDraw(r)
				named, node := m.find(d.isNamed), c.names[d.name]
				if !agree(m.find(d.isEndpoint), c.Endpoint(d.addr, d.partition)) || !agree(m.find(d.isHolder), c.Holder(d.ip, d.partition)) ||
					(named == nil) != (node == nil) || named != nil && named.guid != node.GUID {
					t.Fatalf("seed %d, step %d: they disagree on %+v", seed, step, d)
				}
			}
			if err := c.check(); err != nil || c.endpoints != len(m) {
				t.Fatalf("seed %d, step %d: %d endpoints, want %d; %v", seed, step, c.endpoints, len(m), err)
			}
		}
	}
}

// check holds level 1, the names, the ports and the queues against level 2.
func (x *Index) check() error {
	var ips, names, endpoints, chained, queued int
	for guid, n := range x.level2 {
		if n.Name != "" {
			names++
		}
		if n.GUID != guid || len(n.Endpoints) == 0 || n.Name != "" && x.names[n.Name] != n {
			return fmt.Errorf("node %v is empty or misfiled", guid)
		}
		for _, ep := range n.Endpoints {
			endpoints, ips = endpoints+1, ips+len(ep.IPs)
			misfiled := slices.ContainsFunc(ep.IPs, func(ip netip.Addr) bool { return x.Holder(ip, ep.Partition) != ep })
			if misfiled || ep.Node != n || x.Endpoint(ep.Addr(), ep.Partition) != ep {
				return fmt.Errorf("endpoint %v is misfiled", ep)
			}
		}
	}
	for port := range x.ports {
		chained += len(slices.Collect(x.OnPort(port)))
	}
	for _, q := range []*queue{&x.used, &x.unused} {
		for n := q.head.newer; n != &q.head; n = n.newer {
			queued++
		}
	}
	got, want := [...]int{len(x.level1), len(x.names), x.endpoints, chained, queued}, [...]int{ips, names, endpoints, endpoints, len(x.level2)}
	if got != want {
		return fmt.Errorf("IPs, names, endpoints, chained endpoints and queued nodes number %v, want %v", got, want)
	}
	return nil
}
