package linux

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	targetHex    = "fd000000000000000000000000000002 "
	addrHex      = "80000048 fe80000000000000 0002c9030008a25b "
	solicitedHex = "88000000 60000000 " + targetHex
	holderHex    = "02030000 " + addrHex
)

var holder = hw.Neighbour{
	IP:   netip.MustParseAddr("fd00::2"),
	Addr: hw.Addr{Flags: hw.FlagConnected, QPN: 0x48, GID: hw.NewGID(hw.DefaultPrefix, 0x0002c9030008a25b)},
}

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}

func TestGoldenSolicitation(t *testing.T) {
	want := unhex("87000000 00000000 " + targetHex + "01030000 " + addrHex)
	same(t, "bytes", hex.EncodeToString(solicitation(holder.IP, holder.Addr)), hex.EncodeToString(want))
}

func TestAdvertisements(t *testing.T) {
	for name, test := range map[string]struct {
		hex                string
		answers, malformed bool
	}{
		"an answer":             {hex: solicitedHex + holderHex, answers: true},
		"after other addresses": {hex: solicitedHex + "0201 020000000001 0202 0000000000000000000000000000" + holderHex, answers: true},
		"unsolicited":           {hex: "88000000 20000000 " + targetHex + holderHex},
		"no address":            {hex: solicitedHex},
		"a group's address":     {hex: solicitedHex + "02030000 00ffffff ff12401bffff0000 00000000ffffffff"},
		"an empty option":       {hex: solicitedHex + "0200 000000000000" + holderHex, malformed: true},
		"a cut option":          {hex: solicitedHex + "02030000 80000048", malformed: true},
		"a cut header":          {hex: "88000000 60000000", malformed: true},
	} {
		got, answers, err := parseAdvertisement(unhex(test.hex))
		malformed := err != nil
		wrongHolder := answers && got != holder
		if answers != test.answers || malformed != test.malformed || wrongHolder {
			t.Errorf("%s: got %+v, %v, %v", name, got, answers, err)
		}
	}
}

func FuzzAdvertisement(f *testing.F) {
	f.Add(unhex(solicitedHex + holderHex))
	f.Fuzz(func(t *testing.T, b []byte) {
		n, answers, err := parseAdvertisement(b)
		isBad := err != nil || n.IP.IsMulticast() || n.Addr.IsMulticast()
		if answers && isBad {
			t.Errorf("accepted %+v, %v", n, err)
		}
	})
}
