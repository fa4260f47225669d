package mad

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibarp/coredns-ibarp/hw"
)

var (
	source      = hw.NewGID(hw.DefaultPrefix, 0x0002c90300081111)
	destination = hw.NewGID(hw.DefaultPrefix, 0x0002c9030008a25b)
	request     = Request{TID: 0x01020304, SGID: source, DGID: destination, PKey: 0x8010}
	response    = Response{TID: 0x01020304, Path: hw.Path{
		SGID: source, DGID: destination, SLID: 7, DLID: 552, PKey: 0x8010, MTU: 2048, Rate: 100 * hw.Gbps,
		SL: 3, Lifetime: 18, FlowLabel: 0xabcde, HopLimit: 2, TrafficClass: 0x60,
	}}
)

const (
	requestHex = `
		01030201 00000000 0000000001020304 00350000 00000000
		000000000000000000000000 0000000000000000 0000 0000 000000000000380c
		0000000000000000 fe800000000000000002c9030008a25b fe800000000000000002c90300081111
		0000 0000 00000000 00 81 8010 0000 00 00 00 00 000000000000`
	responseHex = `
		01030281 00000000 0000000001020304 00350000 00000000
		000000000000000000000000 0000000000000000 0008 0000 000000000000380c
		0000000000000000 fe800000000000000002c9030008a25b fe800000000000000002c90300081111
		0228 0007 0abcde02 60 80 8010 0003 84 90 92 00 000000000000`
)

func golden(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func padded(b []byte) []byte { return append(b, make([]byte, Len-len(b))...) }

func same(a, b Response) bool { return cmp.Equal(a, b, cmpopts.EquateEmpty()) }

func TestGoldenRequest(t *testing.T) {
	want := padded(golden(t, requestHex))
	if got := request.Encode(); !bytes.Equal(got, want) {
		t.Errorf("encoded as\n%x, not\n%x", got, want)
	}
	if got, err := DecodeRequest(want); got != request || err != nil {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestGoldenResponse(t *testing.T) {
	want := golden(t, responseHex)
	if got := response.Encode(); !bytes.Equal(got, padded(want)) {
		t.Errorf("encoded as\n%x, not\n%x", got, want)
	}
	// An SA sends no padding, and the kernel keeps the top half of the TID for itself.
	copy(want[8:], "\xde\xad\xbe\xef")
	if got, err := DecodeResponse(want); !same(got, response) || err != nil {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestRefusalNeedsNoRecord(t *testing.T) {
	want := Response{TID: 9, Status: StatusNoRecords}
	if got, err := DecodeResponse(want.Encode()[:offRecord]); !same(got, want) || err != nil {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestMalformed(t *testing.T) {
	with := func(offset int, patch string) []byte {
		b := response.Encode()
		copy(b[offset:], patch)
		return b
	}
	for name, b := range map[string][]byte{
		"empty":          nil,
		"cut record":     response.Encode()[:offRecord+RecordLen-1],
		"too long":       append(response.Encode(), 0),
		"a request":      request.Encode(),
		"base version":   with(offBaseVersion, "\x80"),
		"class":          with(offClass, "\x04"),
		"attribute":      with(offAttribute, "\x00\x11"),
		"multicast DLID": with(offRecord+offDLID, "\xc0\x00"),
		"no SLID":        with(offRecord+offSLID, "\x00\x00"),
	} {
		if got, err := DecodeResponse(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: decoded as %+v, %v", name, got, err)
		}
	}
	noPKey := request.Encode()
	noPKey[offMask+6] &^= byte(maskPKey >> 8)
	if got, err := DecodeRequest(noPKey); !errors.Is(err, ErrMalformed) {
		t.Errorf("a request without a P_Key decoded as %+v, %v", got, err)
	}
}

func TestRateCodes(t *testing.T) {
	gbpsByCode := map[byte]string{0: "0", 2: "2.5", 7: "40", 12: "56", 17: "200", 21: "400", 23: "800", 25: "1600", 63: "0"}
	for code, want := range gbpsByCode {
		r := Record{offRate: exactly | code}
		if got := r.Path().Rate.String(); got != want {
			t.Errorf("code %d is %s Gb/s, not %s", code, got, want)
		}
	}
}

func TestMTUCodes(t *testing.T) {
	for code, want := range map[byte]hw.MTU{0: 0, 1: 256, 5: 4096, 6: 8192, 7: 10240, 8: 0} {
		r := Record{offMTU: exactly | code}
		if got := r.Path().MTU; got != want {
			t.Errorf("code %d is %d bytes, not %d", code, got, want)
		}
	}
}

func TestEveryCodeIsEncodedAsItCame(t *testing.T) {
	for code := range byte(selectedValue + 1) {
		r := Record{offMTU: exactly | code, offRate: exactly | code}
		if again := NewRecord(r.Path()); again[offMTU] != r[offMTU] || again[offRate] != r[offRate] {
			t.Errorf("code %d came back as the MTU %#x and the rate %#x", code, again[offMTU], again[offRate])
		}
	}
}

func TestRequestsByLID(t *testing.T) {
	for _, want := range []Request{
		{TID: 7, Kind: NodeAtLID, LID: 703},
		{TID: 7, Kind: PathToLID, SGID: source, LID: 703},
	} {
		if got, err := DecodeRequest(want.Encode()); got != want || err != nil {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	}
}

func TestNodeRecords(t *testing.T) {
	node := hw.NodeRecord{GUID: 0xa25b, LID: 700, Number: 2, Type: hw.NodeSwitch, Description: strings.Repeat("\xff", 64)}
	response := Response{TID: 7, Node: node}
	if got := response.Encode()[offRecord+6]; got != 2 {
		t.Errorf("the type of a switch is encoded as %d", got)
	}
	if got, err := DecodeResponse(response.Encode()); !same(got, response) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := DecodeResponse(response.Encode()[:offRecord+nodeRecordLen-1]); !errors.Is(err, ErrMalformed) {
		t.Errorf("a short record gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(golden(f, requestHex))
	f.Add(golden(f, responseHex))
	f.Add(Response{Node: hw.NodeRecord{GUID: 1, LID: 1, Description: "a b"}}.Encode())
	f.Add(Response{Status: StatusBusy}.Encode())
	f.Add(golden(f, tableRequestHex))
	f.Add(tableOf(4).Encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if q, err := DecodeRequest(b); err == nil {
			if again, err := DecodeRequest(q.Encode()); again != q || err != nil {
				t.Errorf("%+v came back as %+v, %v", q, again, err)
			}
		}
		if r, err := DecodeResponse(b); err == nil {
			if again, err := DecodeResponse(r.Encode()); !same(again, r) || err != nil {
				t.Errorf("%+v came back as %+v, %v", r, again, err)
			}
		}
	})
}
