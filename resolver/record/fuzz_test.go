package record

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"
)

// checkRewrite checks that a record which parses is written back as clean text, and reads the same again.
func checkRewrite[R interface{ String() string }](t *testing.T, parse func(string) (R, error), input string) {
	t.Helper()
	first, err := parse(input)
	if err != nil {
		return
	}
	text := first.String()
	unclean := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }
	if len(text) > MaxTXTLen || strings.ContainsFunc(text, unclean) {
		t.Fatalf("wrote %d bytes: %q", len(text), text)
	}
	if second, err := parse(text); err != nil || second.String() != text {
		t.Fatalf("wrote %s\nread %s, %v", text, second, err)
	}
}

func FuzzText(f *testing.F) {
	seeds := []string{
		addressText,
		pathText + " stale=1",
		datagramText,
		"v=ibport1 gid=::1 type=switch lost=1 node=a rdev=%20 rport=1 rate=2.5 peer=a00 peerport=5 peernode=b",
		"v=ib1 gid=::1 via=%20%00 ip=fd00::2,10.0.0.1",
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		checkRewrite(t, ParseAddress, input)
		checkRewrite(t, ParsePath, input)
		checkRewrite(t, ParsePort, input)
		checkRewrite(t, ParseService, input)
	})
}

func FuzzBinary(f *testing.F) {
	golden, _ := hex.DecodeString(addressHex)
	f.Add(golden)
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := ParseAddressRData(input)
		if err != nil {
			return
		}
		rdata := first.AppendRData(nil)
		second, err := ParseAddressRData(rdata)
		if err != nil || !bytes.Equal(second.AppendRData(nil), rdata) || second.String() != first.String() {
			t.Fatalf("wrote %s\nread %s, %v", first, second, err)
		}
		checkRewrite(t, ParseAddress, first.String())
	})
}
