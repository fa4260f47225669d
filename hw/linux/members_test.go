package linux

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/mdlayher/netlink"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestOnlyExtendedGroupsCount(t *testing.T) {
	entry := func(index uint32, address []byte) []byte {
		b := make([]byte, mclistLen)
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
	extended := hw.ExtendedGroup(hw.BroadcastGroup(0xffff)).Bytes()
	partitioned := hw.ExtendedGroup(hw.BroadcastGroup(0x8001)).Bytes()

	got := make(memberCounts)
	for _, message := range [][]byte{
		socketWith(entry(3, extended[:]), entry(4, partitioned[:])),
		socketWith(entry(3, extended[:])),
		socketWith(entry(5, broadcast[:]), entry(6, []byte{1, 0x80, 0xc2, 0, 0, 0x0e}), entry(7, nil)),
		socketWith(entry(8, extended[:])[:mclistLen-4]),
		socketWith(),
		nil,
	} {
		for _, id := range extendedMemberships(message) {
			got[id]++
		}
	}
	if want := (memberCounts{3: 2, 4: 1}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
