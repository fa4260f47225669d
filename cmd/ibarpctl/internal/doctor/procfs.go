package doctor

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw/linux"
)

const devicesDir = "sys/class/infiniband/"

// Kernel holds the settings of the interfaces' network namespace. A number is zero if it cannot
// be read, as those of the whole host cannot from a container.
type Kernel struct {
	Subnets    []linux.SubnetCheck
	SubnetsErr error
	Neighbours []NeighbourTable
	// These are in bytes. MaxBuffer is net.core.rmem_max.
	GrantedBuffer, WantedBuffer, MaxBuffer int
	// FiltersARP is arp_filter, for all interfaces.
	FiltersARP bool
}

// A Family is an IP version, as sysctls spell it.
type Family string

const (
	ipv4 Family = "ipv4"
	ipv6 Family = "ipv6"
)

// A NeighbourTable is the kernel's, for one family.
type NeighbourTable struct {
	Family Family
	// These are gc_thresh1 to 3: what is never collected, what is kept for over 5 s, and the limit.
	Kept, Soft, Hard int
	// Overflows counts the entries that it has refused since boot.
	Overflows uint64
}

func readKernel(m Machine) *Kernel {
	k := &Kernel{MaxBuffer: readNumber(m.Root, "proc/sys/net/core/rmem_max")}
	k.FiltersARP = readNumber(m.Root, "proc/sys/net/ipv4/conf/all/arp_filter") != 0
	k.Subnets, k.SubnetsErr = m.CheckSubnets()
	k.GrantedBuffer, k.WantedBuffer = m.ReceiveBuffer()
	k.Neighbours = []NeighbourTable{readNeighbours(m.Root, ipv4, "arp_cache"), readNeighbours(m.Root, ipv6, "ndisc_cache")}
	return k
}

func readNeighbours(root fs.FS, family Family, statistics string) NeighbourTable {
	threshold := func(n string) int {
		return readNumber(root, path.Join("proc/sys/net", string(family), "neigh/default/gc_thresh"+n))
	}
	return NeighbourTable{
		Family: family, Kept: threshold("1"), Soft: threshold("2"), Hard: threshold("3"),
		Overflows: sumColumn(readText(root, path.Join("proc/net/stat", statistics)), "table_fulls"),
	}
}

// sumColumn reads a table with a line of headings, and one of hexadecimal counts for each CPU.
func sumColumn(table, heading string) (sum uint64) {
	headings, rows, _ := strings.Cut(table, "\n")
	column := slices.Index(strings.Fields(headings), heading)
	for row := range strings.Lines(rows) {
		if counts := strings.Fields(row); column >= 0 && column < len(counts) {
			n, _ := strconv.ParseUint(counts[column], 16, 64)
			sum += n
		}
	}
	return sum
}

func ethernetRDMA(root fs.FS) (device string) {
	files, _ := fs.Glob(root, devicesDir+"*/ports/*/link_layer") // only a bad pattern fails
	for _, file := range files {
		if readText(root, file) == "Ethernet" {
			device, _, _ = strings.Cut(strings.TrimPrefix(file, devicesDir), "/")
			return device
		}
	}
	return ""
}

func readText(root fs.FS, name string) string {
	b, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(b))
}

func readNumber(root fs.FS, name string) int {
	n, _ := strconv.Atoi(readText(root, name))
	return n
}
