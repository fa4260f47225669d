package record

import (
	"encoding/hex"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	addressText = "v=ib1 guid=0002c9030008a25a gid=fe80::2:c903:8:a25b lid=552 qpn=0x000048 pkey=0xffff " +
		"ip=10.0.0.2 via=ib0 pref=0 kind=aware"
	pathText = "v=ibpath1 sgid=fe80::2:c903:8:1111 dgid=fe80::2:c903:8:a25b slid=7 dlid=552 pkey=0xffff " +
		"sl=0 mtu=4096 rate=100 life=18 tclass=0 flow=0 hop=0 dev=mlx5_0 port=1 pref=0"
	datagramText = "v=ibsvc1 gid=fe80::2:c903:8:a25b lid=552 pkey=0xffff qpn=0x000123 qkey=0x11111111 ip=10.0.0.2 via=ib0 pref=0"
	addressHex   = "01" + "01" + "0000" + "00000048" + "0002c9030008a25a" + "fe800000000000000002c9030008a25b" +
		"0228" + "ffff" + "01" + "03696230" + "040a000002"
)

var (
	gid     = hw.NewGID(hw.DefaultPrefix, 0x0002c9030008a25b)
	ips     = []netip.Addr{netip.MustParseAddr("10.0.0.2")}
	address = Address{GUID: 0x0002c9030008a25a, GID: gid, LID: 552, QPN: 0x48, PKey: 0xffff, IPs: ips, Via: "ib0", Kind: Aware}
	path    = Path{
		Path: hw.Path{
			SGID: hw.NewGID(hw.DefaultPrefix, 0x0002c90300081111), DGID: gid, SLID: 7, DLID: 552,
			PKey: 0xffff, MTU: 4096, Rate: 100 * hw.Gbps, Lifetime: 18,
		},
		Port: hw.PortID{Device: "mlx5_0", Number: 1},
	}
	datagram = Service{GID: gid, LID: 552, PKey: 0xffff, QPN: 0x123, QKey: 0x11111111, IPs: ips, Via: "ib0"}
)

func checkText[R interface{ String() string }](t *testing.T, parse func(string) (R, error), r R, text string) {
	t.Helper()
	if got := r.String(); got != text {
		t.Errorf("wrote %s\nwant  %s", got, text)
	}
	if got, err := parse(text); err != nil || !reflect.DeepEqual(got, r) {
		t.Errorf("read %s\nas %#v, %v", text, got, err)
	}
}

func TestGoldenText(t *testing.T) {
	checkText(t, ParseAddress, address, addressText)
	checkText(t, ParsePath, path, pathText)
	checkText(t, ParseService, datagram, datagramText)
	checkText(t, ParseService, Service{GID: gid, Port: 7471, Pref: 1}, "v=ibsvc1 gid=fe80::2:c903:8:a25b port=7471 pref=1")
	checkText(t, ParseService, Service{GID: gid, QPN: 2}, "v=ibsvc1 gid=fe80::2:c903:8:a25b qpn=0x000002 qkey=0x00000000 pref=0")
}

func TestPortRecordsMarkWhatIsNoHost(t *testing.T) {
	const start = "v=ibport1 gid=fe80::2:c903:8:a25b lid=3"
	checkText(t, ParsePort, Port{GID: gid, LID: 3, Node: "node02"}, start+" node=node02")
	checkText(t, ParsePort, Port{GID: gid, LID: 3, Type: Switch, Node: "leaf 1"}, start+" type=switch node=leaf%201")
	checkText(t, ParsePort, Port{GID: gid, LID: 3, Type: Router}, start+" type=router")
	// A type from a later version must not read as a host's adapter.
	checkText(t, ParsePort, Port{GID: gid, LID: 3, Type: "gateway"}, start+" type=gateway")
}

func TestPortRecordWithItsCable(t *testing.T) {
	checkText(t, ParsePort, Port{GID: gid, Peer: 0xa00, PeerNumber: 5, PeerNode: "core1/L07"},
		"v=ibport1 gid=fe80::2:c903:8:a25b peer=0000000000000a00 peerport=5 peernode=core1%2FL07")
}

func TestUnknownValuesAreLeftOut(t *testing.T) {
	checkText(t, ParseAddress, Address{GID: gid, Pref: 2, Kind: Static}, "v=ib1 gid=fe80::2:c903:8:a25b pref=2 kind=static")
	checkText(t, ParsePath,
		Path{Path: hw.Path{DGID: gid, Rate: 2500, SL: 1, Lifetime: 2, TrafficClass: 3, FlowLabel: 4, HopLimit: 5}, Pref: 6, Stale: true},
		"v=ibpath1 dgid=fe80::2:c903:8:a25b sl=1 rate=2.5 life=2 tclass=3 flow=4 hop=5 pref=6 stale=1")
}

func TestNamesCannotBreakAField(t *testing.T) {
	checkText(t, ParseAddress, Address{GID: gid, Via: "a lid=1\"\\\x1b%é"},
		"v=ib1 gid=fe80::2:c903:8:a25b via=a%20lid%3D1%22%5C%1B%25%C3%A9 pref=0")

	long := path
	long.Port.Device = strings.Repeat(" ", 63)
	if got, want := long.String(), strings.Replace(pathText, " dev=mlx5_0", "", 1); got != want {
		t.Errorf("a device name that does not fit gave %s", got)
	}
}

func TestAsManyIPsAsFit(t *testing.T) {
	a := address
	for range 100 {
		a.IPs = append(a.IPs, a.IPs[len(a.IPs)-1].Next())
	}
	const before = "already in the buffer"
	text := string(a.AppendTXT([]byte(before)))[len(before):]
	got, err := ParseAddress(text)
	if err != nil || len(text) > MaxTXTLen || len(text)+len(",10.0.0.99") <= MaxTXTLen {
		t.Fatalf("%d bytes, %v: %s", len(text), err, text)
	}
	a.IPs = a.IPs[:len(got.IPs)]
	if !reflect.DeepEqual(got, a) {
		t.Errorf("got %s, want %s", got, a)
	}
}

func TestOptionalFieldsNeverDisplaceAnIP(t *testing.T) {
	const optionalFields = " rdev=mlx5%200 rport=1 rate=100 src=fd00::1"
	plain := Address{GUID: 1, GID: hw.NewGID(hw.DefaultPrefix, 1), Via: "ib0", Kind: Aware}
	for n := range byte(30) {
		plain.IPs = append(plain.IPs, netip.AddrFrom4([4]byte{10, 0, 0, n}))
		rich := plain
		rich.Device = "mlx5 0"
		rich.Port = 1
		rich.Rate = 100 * hw.Gbps
		rich.Source = netip.MustParseAddr("fd00::1")
		text := rich.String()
		if !strings.HasPrefix(text, plain.String()) || len(text) > MaxTXTLen {
			t.Errorf("with %d IPs: %s", n+1, text)
		}
		if n == 0 && !strings.HasSuffix(text, optionalFields) {
			t.Errorf("the optional fields fit, but are missing from %s", text)
		}
		if again, err := ParseAddressRData(rich.AppendRData(nil)); err != nil || again.String() != text {
			t.Errorf("in binary: %v, %v", again, err)
		}
	}
}

func TestReadersSkipWhatTheyDoNotKnow(t *testing.T) {
	const later = "  colour=blue flag =x "
	if got, err := ParseAddress(addressText + later); err != nil || got.String() != addressText {
		t.Errorf("address: %s, %v", got, err)
	}
	if got, err := ParsePath(pathText + later); err != nil || got != path {
		t.Errorf("path: %s, %v", got, err)
	}
	if got, err := ParseService(datagramText + later); err != nil || got.String() != datagramText {
		t.Errorf("service: %s, %v", got, err)
	}
	if got, err := ParseAddress("v=ib1 gid=fe80::1 kind=quantum"); err != nil || got.Kind != 0 {
		t.Errorf("a later kind: %s, %v", got, err)
	}
}

func errorOf[R any](_ R, err error) error { return err }

func TestBadText(t *testing.T) {
	for want, err := range map[string]error{
		"another format":    errorOf(ParseAddress("v=ib10 gid=fe80::1")),
		"start with v=ib1":  errorOf(ParseAddress(pathText)),
		"has no gid":        errorOf(ParseAddress("v=ib1 lid=3")),
		"field lid":         errorOf(ParseAddress(addressText + " lid=65536")),
		"field ip":          errorOf(ParseAddress(addressText + " ip=fe80::1%ib0")),
		"field via":         errorOf(ParseAddress(addressText + " via=%zz")),
		"has no dgid":       errorOf(ParsePath("v=ibpath1")),
		"from 0 to 255":     errorOf(ParsePath(pathText + " sl=256")),
		"has no port or qp": errorOf(ParseService("v=ibsvc1 gid=fe80::1")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestGoldenBinary(t *testing.T) {
	if got := hex.EncodeToString(address.AppendRData([]byte{0xee})); got != "ee"+addressHex {
		t.Errorf("wrote %s\nwant  ee%s", got, addressHex)
	}
	golden, _ := hex.DecodeString(addressHex)
	if got, err := ParseAddressRData(append(golden, "a later field"...)); err != nil || !reflect.DeepEqual(got, address) {
		t.Errorf("read %s, %v", got, err)
	}
	for size := range golden {
		if _, err := ParseAddressRData(golden[:size]); !errors.Is(err, errCutShort) {
			t.Errorf("the first %d bytes: %v", size, err)
		}
	}
	if _, err := ParseAddressRData([]byte{2}); !errors.Is(err, ErrOtherFormat) {
		t.Errorf("version 2: %v", err)
	}
}

func TestEncodersDoNotAllocate(t *testing.T) {
	allocs := testing.AllocsPerRun(10, func() {
		var buffer [2 * MaxTXTLen]byte
		address.AppendTXT(buffer[:0])
		address.AppendRData(buffer[:0])
		path.AppendTXT(buffer[:0])
		datagram.AppendTXT(buffer[:0])
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkAddressTXT(b *testing.B) {
	buffer := make([]byte, 0, MaxTXTLen)
	for b.Loop() {
		address.AppendTXT(buffer)
	}
}
