package api

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func FuzzReadRequest(f *testing.F) {
	f.Add([]byte(`{"v":1,"op":"cache","target":"node02"}`))
	f.Add([]byte(`{"v":1,"op":"publish","interface":"ib0","service":{"name":"kv","port":1,"qpn":"0x123","qkey":"0x1"}}` + "\nmore"))
	f.Add(bytes.Repeat([]byte("["), 2*MaxRequestLen))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		first, err := ReadRequest(r)
		if taken := len(input) - r.Len(); taken > MaxRequestLen {
			t.Fatalf("took %d bytes", taken)
		}
		if err != nil {
			if CodeOf(err) != BadRequest {
				t.Fatalf("an error that the client would not be told: %v", err)
			}
			return
		}
		line, _ := json.Marshal(first)
		if len(line) >= MaxRequestLen {
			return // Escapes have made it too long to send.
		}
		second, err := ReadRequest(bytes.NewReader(line))
		if err != nil || !cmp.Equal(second, first, cmpopts.EquateEmpty()) {
			t.Fatalf("%+v reads back as %+v, %v", first, second, err)
		}
	})
}
