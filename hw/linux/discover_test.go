package linux

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A machine is a made-up /sys and /proc.
type machine fstest.MapFS

func (m machine) set(name, line string) { m[name] = &fstest.MapFile{Data: []byte(line + "\n")} }

// setSysctls takes pairs of an IPv4 sysctl and its value, such as "all/rp_filter 1 ib0/arp_ignore 2".
func (m machine) setSysctls(pairs string) {
	for pair := range slices.Chunk(strings.Fields(pairs), 2) {
		m.set(ipv4Dir+"/"+pair[0], pair[1])
	}
}

// port adds an active port. Changes are pairs of a file and its line.
func (m machine) port(device string, guid hw.GUID, changes ...string) {
	files := append([]string{
		"link_layer", "InfiniBand", "state", "4: ACTIVE", "lid", "0x1a", "lid_mask_count", "0", "sm_lid", "0x1",
		"sm_sl", "0", "rate", "100 Gb/sec (4X EDR)", "pkeys/0", "0xffff", "gids/0", hw.NewGID(hw.DefaultPrefix, guid).String(),
	}, changes...)
	for pair := range slices.Chunk(files, 2) {
		m.set(devicesDir+"/"+device+"/ports/1/"+pair[0], pair[1])
	}
}

func (m machine) tree() tree { return tree{fstest.MapFS(m)} }

// ipoib returns the interface ibN, with carrier, on the port that has this GUID.
func ipoib(n hw.InterfaceID, guid hw.GUID) netdev {
	return netdev{
		id: n + 1, name: fmt.Sprint("ib", n), carrier: true, broadcast: hw.BroadcastGroup(hw.DefaultPKey),
		addr: hw.Addr{QPN: 0x48, GID: hw.NewGID(hw.DefaultPrefix, guid)},
	}
}

// served lists the interfaces that are up, with their ports.
func (m machine) served(chosen patterns, devs ...netdev) string {
	interfaces, _ := describe(m.tree(), devs, chosen)
	var up []string
	for _, i := range interfaces {
		if i.Up() {
			up = append(up, i.Name+"@"+i.Port.ID.String())
		}
	}
	return strings.Join(up, " ")
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestRealSysfsTrees(t *testing.T) {
	for archive, want := range map[string]hw.Interface{
		"hwloc-mlx4": {
			ID:   5,
			Addr: hw.Addr{Flags: hw.FlagConnected, QPN: 0x48, GID: hw.NewGID(hw.DefaultPrefix, 0x0002c90300f9bfa1)},
			Port: hw.Port{ID: hw.PortID{Device: "mlx4_0", Number: 1}, State: hw.PortActive, LID: 0x3a4, SMLID: 1, Rate: 56 * hw.Gbps},
		},
		"hwloc-qib": {
			ID:   6,
			Addr: hw.Addr{Flags: hw.FlagConnected, QPN: 3, GID: hw.NewGID(hw.DefaultPrefix, 0x001175000077cfc8)},
			Port: hw.Port{ID: hw.PortID{Device: "qib0", Number: 1}, State: hw.PortActive, LID: 0x12a, SMLID: 1, Rate: 40 * hw.Gbps},
		},
	} {
		t.Run(archive, func(t *testing.T) {
			root := unpack(t, archive)
			want.Name = "ib0"
			want.PKey = hw.DefaultPKey
			want.Broadcast = hw.BroadcastGroup(hw.DefaultPKey)
			want.Carrier = true
			want.AnswersForSiblings = true
			devs := parseNetdevs([]netlink.Message{linkInTree(t, root, "ib0")}, nil)
			got, troubles := describe(root, devs, nil)
			if diff := cmp.Diff([]hw.Interface{want}, got); diff != "" || len(troubles) > 0 {
				t.Errorf("troubles: %v; diff (-want +got):\n%s", troubles, diff)
			}
			if ports, err := root.ports(); !slices.Equal(ports, []hw.Port{want.Port}) || err != nil {
				t.Errorf("the ports are %+v, %v", ports, err)
			}
		})
	}
}

func unpack(t *testing.T, name string) tree {
	archive := filepath.Join("../../../shared/data/sysfs", name+".tar.gz")
	dir := t.TempDir()
	if _, err := os.Stat(archive); err != nil {
		t.Skipf("this public sysfs tree is not beside the checkout: %v", err)
	}
	if output, err := exec.Command("tar", "-xzf", archive, "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, output)
	}
	return tree{os.DirFS(dir)}
}

// linkInTree returns what rtnetlink would say of an interface in a saved sysfs.
func linkInTree(t *testing.T, root tree, name string) netlink.Message {
	value := func(file string) uint32 {
		n, err := strconv.ParseUint(root.text("sys/class/net", name, file), 0, 32)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(n)
	}
	flags := value("flags")
	if value("carrier") == 1 {
		flags |= unix.IFF_LOWER_UP
	}
	return linkMessage(uint16(value("type")), value("ifindex"), flags, func(e *netlink.AttributeEncoder) {
		e.String(unix.IFLA_IFNAME, name)
		e.Uint32(unix.IFLA_LINK, value("iflink"))
		e.Do(unix.IFLA_ADDRESS, func() ([]byte, error) { return net.ParseMAC(root.text("sys/class/net", name, "address")) })
		e.Do(unix.IFLA_BROADCAST, func() ([]byte, error) { return net.ParseMAC(root.text("sys/class/net", name, "broadcast")) })
	})
}

func withAttrs(header []byte, encode func(*netlink.AttributeEncoder)) []byte {
	e := netlink.NewAttributeEncoder()
	encode(e)
	attrs, err := e.Encode()
	if err != nil {
		panic(err)
	}
	return append(header, attrs...)
}

func linkMessage(kind uint16, index, flags uint32, encode func(*netlink.AttributeEncoder)) netlink.Message {
	header := encodeStruct(unix.IfInfomsg{Type: kind, Index: int32(index), Flags: flags})
	return netlink.Message{Data: withAttrs(header, encode)}
}

func linkWithAddrLen(kind uint16, index uint32, size int) netlink.Message {
	return linkMessage(kind, index, unix.IFF_UP, func(e *netlink.AttributeEncoder) {
		e.Bytes(unix.IFLA_ADDRESS, make([]byte, size))
		e.Bytes(unix.IFLA_BROADCAST, make([]byte, size))
	})
}

func addrMessage(index uint32, flags uint8, prefix string) netlink.Message {
	p := netip.MustParsePrefix(prefix)
	header := encodeStruct(unix.IfAddrmsg{Prefixlen: uint8(p.Bits()), Flags: flags, Index: index})
	addIP := func(e *netlink.AttributeEncoder) { e.Bytes(unix.IFA_ADDRESS, p.Addr().AsSlice()) }
	return netlink.Message{Data: withAttrs(header, addIP)}
}

func TestOnlyIPoIBLinksAndUsableAddressesAreRead(t *testing.T) {
	links := []netlink.Message{{}, linkWithAddrLen(unix.ARPHRD_ETHER, 7, hw.AddrLen)}
	for _, size := range []int{0, 4, hw.AddrLen, 6, 16} {
		links = append(links, linkWithAddrLen(unix.ARPHRD_INFINIBAND, uint32(size), size))
	}
	devs := parseNetdevs(links, []netlink.Message{
		{}, addrMessage(20, 0, "10.0.0.2/24"), addrMessage(7, 0, "192.0.2.1/24"), addrMessage(20, 0, "fe80::2/64"),
		addrMessage(20, unix.IFA_F_TENTATIVE, "fd00::3/64"), addrMessage(20, unix.IFA_F_PERMANENT, "fd00::2/64"),
	})
	if len(devs) != 1 {
		t.Fatalf("got %+v", devs)
	}
	same(t, "index", devs[0].id, 20)
	same(t, "carrier", devs[0].carrier, false)
	same(t, "prefixes", fmt.Sprint(devs[0].prefixes), "[10.0.0.2/24 fd00::2/64]")
}

func TestOddDevicesAreSkippedOneByOne(t *testing.T) {
	m := machine{}
	m.port("a_roce", 3, "link_layer", "Ethernet")
	m.port("b_broken", 2, "lid", "N/A (no PMA)")
	m.port("c_good", 3, "rate", "")
	m.set(devicesDir+"/d_empty/node_guid", "0")
	same(t, "served", m.served(nil, ipoib(0, 2), ipoib(1, 3)), "ib1@c_good/1")

	ports, err := m.tree().ports()
	if len(ports) != 1 || err == nil || !strings.Contains(err.Error(), `b_broken/ports/1/lid holds "N/A (no PMA)"`) {
		t.Errorf("the ports are %+v, %v", ports, err)
	}
}

func TestVirtualFunctionsWaitForTheirGUIDs(t *testing.T) {
	m := machine{}
	m.port("vf0", 0)
	m.port("vf1", 0)
	interfaces, troubles := describe(m.tree(), []netdev{ipoib(0, 0), ipoib(1, 0)}, nil)
	for _, i := range interfaces {
		if i.Port != (hw.Port{}) || troubles[i.ID] == nil {
			t.Errorf("%s was given port %+v", i.Name, i.Port)
		}
	}
	m.port("vf0", 0xa)
	m.port("vf1", 0xb, "gids/5", "fe80:0000:0000:0000:0000:0000:0000:000c")
	same(t, "served", m.served(nil, ipoib(0, 0xb), ipoib(1, 0xa), ipoib(2, 0xc)), "ib0@vf1/1 ib1@vf0/1 ib2@vf1/1")
}

func TestVirtualFunctionsAreToldFromAdapters(t *testing.T) {
	for name, tt := range map[string]struct {
		files   []string
		virtual bool
	}{
		"on its host":           {[]string{"physfn/vendor", "0x8086"}, true},
		"in a guest":            {[]string{"vendor", "0x15b3", "device", "0x101c"}, true},
		"an adapter":            {[]string{"vendor", "0x15b3", "device", "0x101b"}, false},
		"another vendor's 101c": {[]string{"vendor", "0x1077", "device", "0x101c"}, false},
	} {
		m := machine{}
		m.port("hca", 1)
		for pair := range slices.Chunk(tt.files, 2) {
			m.set(devicesDir+"/hca/device/"+pair[0], pair[1])
		}
		if ports, err := m.tree().ports(); len(ports) != 1 || ports[0].Virtual != tt.virtual {
			t.Errorf("%s: got %+v, %v", name, ports, err)
		}
	}
}

func TestOnlyActivePortsWithALIDAreUp(t *testing.T) {
	for change, up := range map[[2]string]bool{
		{"state", "1: DOWN"}: false, {"state", "2: INIT"}: false, {"state", "3: ARMED"}: false, {"state", "5: ACTIVE_DEFER"}: true,
		{"lid", "0x0"}: false, {"lid", "0xffff"}: false, {"lid", "0xc000"}: false, {"lid", "0x10001"}: false, {"lid", "0xbfff"}: true,
	} {
		m := machine{}
		m.port("mlx5_0", 1, change[:]...)
		same(t, fmt.Sprint(change), m.served(nil, ipoib(0, 1)) != "", up)
	}
}

func TestBondStandsForItsActiveMember(t *testing.T) {
	m := machine{}
	m.port("mlx5_0", 1)
	m.port("mlx5_1", 2)
	m.port("mlx5_2", 3)
	backup, active, inVRF, bond := ipoib(1, 1), ipoib(2, 2), ipoib(3, 3), ipoib(9, 2)
	bond.name = "bond0"
	backup.master, active.master = bond.id, bond.id
	inVRF.master = 77
	same(t, "all", m.served(nil, bond, backup, active, inVRF), "ib3@mlx5_2/1 bond0@mlx5_1/1")
	same(t, "ib*", m.served(patterns{"eth0", "ib*"}, bond, backup, active, inVRF), "ib3@mlx5_2/1")
	active.carrier = false
	same(t, "before the bond notices", m.served(nil, bond, backup, active), "")
}

func TestPKeysAreValuesAndTheSAsIsAnIndex(t *testing.T) {
	m := machine{}
	m.port("mlx5_0", 1, "pkeys/0", "0x0000", "pkeys/1", "0x0123", "pkeys/2", "0x7fff", "sm_lid", "0x13", "sm_sl", "2")
	child := ipoib(0, 1)
	child.broadcast = hw.BroadcastGroup(0x8123)
	interfaces, _ := describe(m.tree(), []netdev{child}, nil)
	same(t, "P_Key", interfaces[0].PKey, 0x8123)

	route, err := m.tree().saRoute(interfaces[0].Port.ID)
	same(t, "error", err, nil)
	same(t, "route", route, saRoute{lid: 0x13, sl: 2, pkeyIndex: 2, gid: hw.NewGID(hw.DefaultPrefix, saGUID)})
}

func TestARPIgnore(t *testing.T) {
	for _, c := range []struct {
		all, own int
		answers  bool
	}{{0, 0, true}, {1, 0, false}, {0, 2, false}, {1, 3, true}, {8, 3, false}} {
		m := machine{}
		m.setSysctls(fmt.Sprintf("all/arp_ignore %d ib0.8123/arp_ignore %d", c.all, c.own))
		same(t, fmt.Sprint(c), m.tree().answersForSiblings("ib0.8123"), c.answers)
	}
}

func FuzzRtnetlink(f *testing.F) {
	f.Add(linkWithAddrLen(unix.ARPHRD_INFINIBAND, 1, hw.AddrLen).Data, addrMessage(1, 0, "10.0.0.2/24").Data)
	f.Fuzz(func(t *testing.T, link, addr []byte) {
		for _, dev := range parseNetdevs([]netlink.Message{{Data: link}}, []netlink.Message{{Data: addr}}) {
			if slices.ContainsFunc(dev.prefixes, func(p netip.Prefix) bool { return !p.IsValid() }) {
				t.Errorf("an invalid prefix in %+v", dev)
			}
		}
	})
}
