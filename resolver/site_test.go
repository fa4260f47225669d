package resolver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A cluster is a made-up site on a world's hosts 2 to 9, with the files that it keeps of them.
type cluster struct {
	random *rand.Rand
	// lines is the hosts file.
	lines []string
	// means has the hosts that a name may give. floats has instead the one IP that it may.
	means  map[string][]int
	floats map[string]string
	// owner has the host that each IP is on. It has no floating IP that is on none.
	owner map[string]int
	// due has the names that must give an answer while their host is well.
	due []string
}

const firstHost, lastHost = 2, 9

func nodeName(n int) string { return fmt.Sprint("node0", n) }

// styles has the lines for one host: its management address, and then its two rails. N stands for its name.
var styles = map[string][3]string{
	"Warewulf":       {"N N-default N-eth0", "N-fabric N-ib0", "N-fabric2 N-ib1"},
	"xCAT":           {"N N.cluster.example", "N-ib0 N-ib0.cluster.example", "N-ib1 N-ib1.hpc.example"},
	"OpenHPC":        {"N.localdomain N N-eth0.localdomain", "N-ib0.localdomain N-ib0", "N-ib1.localdomain N-ib1"},
	"subdomains":     {"N.cluster.example N", "N.ib.cluster.example", "N.ib1.cluster.example"},
	"one name":       {"N-mgmt", "N", "N"},
	"an alias":       {"N-bmc", "N-ib0 N", "N-ib1 N"},
	"interface last": {"mgmt.N.example", "ib0.N.example N", "ib1.N.example N"},
	"one rail":       {"N", "N-IB", ""},
}

func newCluster(seed uint64) *cluster {
	c := &cluster{random: rand.New(rand.NewPCG(seed, 0)), means: map[string][]int{}, floats: map[string]string{}, owner: map[string]int{}}
	names := slices.Sorted(maps.Keys(styles))
	usual, lineOf := pick(c, names), map[string]int{}
	for n := firstHost; n <= lastHost; n++ {
		style := styles[usual]
		if c.oneIn(4) {
			style = styles[pick(c, names)]
		}
		for i, ip := range []string{fmt.Sprint("172.30.0.", n), railIP(0, n), railIP(1, n)} {
			c.owner[ip] = n
			if style[i] != "" {
				lineOf[ip] = len(c.lines)
				c.add(ip, strings.ReplaceAll(style[i], "N", nodeName(n)), n)
			}
		}
		c.due = append(c.due, nodeName(n))
	}
	for i := range 5 { // aliases of one host, and round-robin names
		name := fmt.Sprint(pick(c, []string{"login", "pool", "nfs"}), i)
		rail, ownLine := c.random.IntN(3), c.oneIn(2)
		for _, n := range c.hosts(1 + c.random.IntN(4)) {
			ip := railIP(min(rail, c.random.IntN(2)), n)
			switch at, listed := lineOf[ip]; {
			case !listed:
				continue
			case ownLine:
				c.add(ip, name, n)
			default:
				c.lines[at], c.means[name] = c.lines[at]+" "+name, append(c.means[name], n)
			}
			c.due = append(c.due, name)
		}
	}
	for i := range 2 {
		name, ip := fmt.Sprint("scratch", i), railIP(c.random.IntN(2), 70+i)
		c.lines, c.floats[name], c.owner[ip] = append(c.lines, ip+" "+name), ip, c.hosts(1)[0]
	}
	behind := c.hosts(2)
	c.lines = append(c.lines, pick(c, []string{"192.168.0.9 proxy A B", "192.168.0.9 A B", "192.168.0.9 A\n192.168.0.9 B\n192.168.0.9 proxy"}))
	c.lines[len(c.lines)-1] = strings.NewReplacer("A", nodeName(behind[0]), "B", nodeName(behind[1])).Replace(c.lines[len(c.lines)-1])
	c.means["proxy"] = nil
	return c
}

func railIP(rail, n int) string { return fmt.Sprintf("10.0.%d.%d", rail, n) }

func (c *cluster) add(ip, names string, n int) {
	c.lines = append(c.lines, ip+" "+names)
	for name := range strings.FieldsSeq(strings.ToLower(names) + " " + nodeName(n)) {
		label, _, _ := strings.Cut(name, ".")
		c.means[label] = append(c.means[label], n)
	}
}

func (c *cluster) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func pick(c *cluster, from []string) string { return from[c.random.IntN(len(from))] }

// hosts returns some different ones.
func (c *cluster) hosts(count int) (some []int) {
	for _, i := range c.random.Perm(lastHost - firstHost + 1)[:count] {
		some = append(some, firstHost+i)
	}
	return some
}

func (c *cluster) shuffled(items []string) []string {
	c.random.Shuffle(len(items), func(a, b int) { items[a], items[b] = items[b], items[a] })
	return items
}

// files returns the hosts file, and perhaps a dump and a neighbour table that have missed some, in any order.
func (c *cluster) files() []string {
	dumped, neighbours := []string{"#\n"}, []string{"#"}
	for _, n := range c.hosts(c.random.IntN(3) * 4) {
		dumped = append(dumped, dump(nodeName(n), n))
	}
	share := c.random.IntN(3)
	for _, ip := range slices.Sorted(maps.Keys(c.owner)) {
		if addr := netip.MustParseAddr(ip).As4(); addr[0] == 10 && c.random.IntN(2) < share {
			gid := hw.NewGID(hw.DefaultPrefix, hw.GUID(c.owner[ip]<<4+int(addr[2])+1))
			neighbours = append(neighbours, fmt.Sprintf("%s dev ib%d lladdr %s STALE", ip, addr[2], hw.Addr{GID: gid, QPN: 0x48}))
		}
	}
	if c.oneIn(2) {
		c.shuffled(c.lines)
	}
	return c.shuffled([]string{strings.Join(c.lines, "\n"), strings.Join(dumped, ""), strings.Join(c.shuffled(neighbours), "\n")})
}
