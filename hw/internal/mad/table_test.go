package mad

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

const tableRequestHex = `
	01030212 00000000 0000000001020304 00350000 00000000
	000000000000000000000000 0000000000000000 0000 0000 0000000000003808
	0000000000000000 00000000000000000000000000000000 fe800000000000000002c90300081111
	0000 0000 00000000 00 81 8010 0000 00 00 00 00 000000000000`

func tableOf(paths int) Response {
	return Response{TID: 7, IsTable: true, Table: slices.Repeat([]hw.Path{response.Path}, paths)}
}

func TestGoldenTableRequest(t *testing.T) {
	request := Request{TID: 0x01020304, Kind: PathTable, SGID: source, PKey: 0x8010}
	want := padded(golden(t, tableRequestHex))
	if got := request.Encode(); !bytes.Equal(got, want) {
		t.Errorf("encoded as\n%x, not\n%x", got, want)
	}
	if got, err := DecodeRequest(want); got != request || err != nil {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func TestTables(t *testing.T) {
	refusal := Response{TID: 7, IsTable: true, Status: StatusInvalid}
	record := NewRecord(response.Path)
	wide := tableOf(0).Encode()
	wide[offRecordWords+1] = RecordLen/wordLen + 1
	wide = slices.Concat(wide, record[:], make([]byte, wordLen), record[:], make([]byte, wordLen))

	for name, tt := range map[string]struct {
		datagram []byte
		want     Response
	}{
		"empty":                     {tableOf(0).Encode(), tableOf(0)},
		"several datagrams":         {tableOf(15).Encode(), tableOf(15)},
		"padded with zeros":         {padded(tableOf(1).Encode()), tableOf(1)},
		"cut to its first datagram": {tableOf(15).Encode()[:Len], tableOf(3)},
		"wider records":             {wide, tableOf(2)},
		"refused":                   {refusal.Encode(), refusal},
	} {
		if got, err := DecodeResponse(tt.datagram); !same(got, tt.want) || err != nil {
			t.Errorf("%s: decoded as %+v, %v", name, got, err)
		}
	}
}

func TestATableHasALimit(t *testing.T) {
	largest := tableOf(hw.MaxTablePaths).Encode()
	if got, err := DecodeResponse(largest); len(got.Table) != hw.MaxTablePaths || err != nil {
		t.Errorf("the largest table gives %d paths, %v", len(got.Table), err)
	}
	got, err := DecodeResponse(append(largest, make([]byte, RecordLen)...))
	if got.Status != StatusTooManyRecords || len(got.Table) > 0 || err != nil {
		t.Errorf("a larger one gives %d paths and status %#x, %v", len(got.Table), got.Status, err)
	}
}

func TestMalformedTables(t *testing.T) {
	for name, patch := range map[string]func([]byte){
		"narrow records": func(b []byte) { b[offRecordWords+1]-- },
		"NodeRecords":    func(b []byte) { b[offAttribute+1] = byte(attrNodeRecord) },
	} {
		b := tableOf(4).Encode()
		patch(b)
		if got, err := DecodeResponse(b); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: decoded as %+v, %v", name, got, err)
		}
	}
}

func TestDatagrams(t *testing.T) {
	for paths, want := range map[int]int{0: 1, 3: 1, 4: 2, 15: 5, 25: 8} {
		if got := Datagrams(paths); got != want {
			t.Errorf("%d paths take %d datagrams, not %d", paths, got, want)
		}
	}
}
