package linux

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/mdlayher/netlink"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestCensusCountsOnlyExtendedGroups(t *testing.T) {
	entry := func(index uint32, address []byte) []byte {
		b := make([]byte, packetDiagMclistLen)
		binary.NativeEndian.PutUint32(b, index)
		binary.NativeEndian.PutUint16(b[10:], uint16(len(address)))
		copy(b[12:], address)
		return b
	}
	socketWith := func(entries ...[]byte) []byte {
		attributes, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: packetDiagMclist, Data: slices.Concat(entries...)}})
		if err != nil {
			t.Fatal(err)
		}
		return append(make([]byte, packetDiagMsgLen), attributes...)
	}
	broadcast := hw.BroadcastGroup(0xffff).Bytes()
	extended, partitioned := hw.ExtendedGroup(hw.BroadcastGroup(0xffff)).Bytes(), hw.ExtendedGroup(hw.BroadcastGroup(0x8001)).Bytes()

	got := make(census)
	for _, message := range [][]byte{
		socketWith(entry(3, extended[:]), entry(4, partitioned[:])),
		socketWith(entry(3, extended[:])),
		socketWith(entry(5, broadcast[:]), entry(6, []byte{1, 0x80, 0xc2, 0, 0, 0x0e}), entry(7, nil)),
		socketWith(entry(8, extended[:])[:packetDiagMclistLen-4]),
		socketWith(),
		nil,
	} {
		got.addSocket(message)
	}
	if want := (census{3: 2, 4: 1}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
