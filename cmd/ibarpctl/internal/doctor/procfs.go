package doctor

import (
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw/linux"
)

const devicesDir = "sys/class/infiniband/"

// Kernel holds the settings of the interfaces' network namespace. A number is zero if it cannot
// be read. In a container, that is so for the settings that belong to the whole host.
type Kernel struct {
	Subnets    []linux.SubnetCheck
	SubnetsErr error
	Neighbours []NeighbourTable
	// These are in bytes. MaxBuffer is net.core.rmem_max.
	GrantedBuffer, WantedBuffer, MaxBuffer int
	// FiltersARP is arp_filter, for all interfaces.
	FiltersARP bool
	// ProxyARP is true for each interface that answers ARP for other hosts.
	ProxyARP map[string]bool
	// AsksUserSpace is true for each interface whose app_solicit is set for IPv4.
	AsksUserSpace map[string]bool
	// LNetLoaded says that the network module of Lustre is loaded.
	LNetLoaded bool
}

// A Family is an IP version, as sysctls spell it.
type Family string

const (
	ipv4 Family = "ipv4"
	ipv6 Family = "ipv6"
)

func familyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return ipv4
	}
	return ipv6
}

// A NeighbourTable describes the kernel's neighbour table for one family.
type NeighbourTable struct {
	Family Family
	// Kept, Soft and Hard are gc_thresh1 to gc_thresh3. The kernel never collects entries while it has
	// fewer than Kept. Above Soft it collects those older than 5 s, and at Hard it refuses new ones.
	Kept, Soft, Hard int
	// Overflows counts the entries that the kernel has refused since boot.
	Overflows uint64
}

func readKernel(m Machine) *Kernel {
	k := &Kernel{MaxBuffer: readNumber(m.Root, "proc/sys/net/core/rmem_max")}
	k.FiltersARP = readNumber(m.Root, "proc/sys/net/ipv4/conf/all/arp_filter") != 0
	k.ProxyARP = readProxyARP(m.Root)
	k.AsksUserSpace = readAppSolicit(m.Root)
	_, err := fs.Stat(m.Root, "sys/module/lnet")
	k.LNetLoaded = err == nil
	k.Subnets, k.SubnetsErr = m.CheckSubnets()
	k.GrantedBuffer, k.WantedBuffer = m.ReceiveBuffer()
	k.Neighbours = []NeighbourTable{
		readNeighbours(m.Root, ipv4, "proc/net/stat/arp_cache"),
		readNeighbours(m.Root, ipv6, "proc/net/stat/ndisc_cache"),
	}
	return k
}

func readNeighbours(root fs.FS, family Family, statisticsFile string) NeighbourTable {
	folder := "proc/sys/net/" + string(family) + "/neigh/default/"
	return NeighbourTable{
		Family:    family,
		Kept:      readNumber(root, folder+"gc_thresh1"),
		Soft:      readNumber(root, folder+"gc_thresh2"),
		Hard:      readNumber(root, folder+"gc_thresh3"),
		Overflows: sumColumn(readText(root, statisticsFile), "table_fulls"),
	}
}

// sumColumn adds up one column of a table from /proc/net/stat. Such a table has a
// line of headings, and then a line of hexadecimal counts for each CPU.
func sumColumn(table, heading string) uint64 {
	headings, rows, _ := strings.Cut(table, "\n")
	column := slices.Index(strings.Fields(headings), heading)
	if column < 0 {
		return 0
	}
	var sum uint64
	for row := range strings.Lines(rows) {
		counts := strings.Fields(row)
		if column < len(counts) {
			n, _ := strconv.ParseUint(counts[column], 16, 64)
			sum += n
		}
	}
	return sum
}

// ethernetRDMA returns an RDMA device that has an Ethernet port, or "".
func ethernetRDMA(root fs.FS) string {
	files, _ := fs.Glob(root, devicesDir+"*/ports/*/link_layer") // Only a bad pattern fails.
	for _, file := range files {
		if readText(root, file) == "Ethernet" {
			device, _, _ := strings.Cut(strings.TrimPrefix(file, devicesDir), "/")
			return device
		}
	}
	return ""
}

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, name string) string {
	b, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(b))
}

// readNumber returns 0 for a file that cannot be read.
func readNumber(root fs.FS, name string) int {
	n, _ := strconv.Atoi(readText(root, name))
	return n
}
