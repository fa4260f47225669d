package explain

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/record"
)

func TestSpellings(t *testing.T) {
	const guid = "0002c9030008a25b"
	for line, want := range map[string]string{
		"SEND s-e [rqpn 0xa66 rlid 703] [inl len 18]":                     "703",
		"ibv_create_ah(dlid=703 sl=0 port=1 src_path_bits=0)":             "703",
		"NET/IB: Dev 0 Port 1 qpn 41 mtu 5 LID 703":                       "703",
		"remote_lid = 703, Local LID: 12; \"slid\":9":                     "703 12 9",
		"ib0: PathRec LID 0x02bf for GID fe80::2:c903:8:a25b":             "703 " + guid,
		"remoteGids fe80:0000:0000:0000:0002:c903:0008:a25b.":             guid,
		"localGid ::1 remoteGidsfe80::2:c903:8:a25b (Recv)":               guid,
		"dgid:fe80::2:c903:8:a25b: failed":                                guid,
		"orig_dgid 0xfe800000000000000002c9030008a25b":                    guid,
		"node_guid: 0002:C903:0008:A25B":                                  guid,
		"port 0x0002c9030008a25b":                                         guid,
		"GUID 0x7700000000000001":                                         "7700000000000001",
		"80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:08:a2:5b":     guid,
		"invalid 5, valid=7, solid 3, lids 4, lid_mask_count 2, mlid 500": "",
		"lid 0 lid 49152 lid 65536 lid 0012 lid 2bf lid 12ms lid 2.5":     "",
		"RIP: ffff888100abcdef va 0x00007f14fde0f300 at 12:34:56.789":     "",
		"::ffff:10.0.0.2 2001:db8::2:c903:8:a25b 50:6b:4b:cb:be:ce":       "",
		"commit 0002c9030008a25b0002c9030008a25b0002c903 x" + guid:        "",
	} {
		var got []string
		for _, m := range find([]byte(line), []Maker{0x0002c9}) {
			if m.LID != 0 {
				got = append(got, m.LID.String())
			} else {
				got = append(got, m.GUID.String())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", line, got, want)
		}
	}
}

func TestSlowLookupsAreSharedAndOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log, copied bytes.Buffer
		for n := range 1000 {
			fmt.Fprintf(&log, "lid %d\n", 1+n%50)
		}
		log.WriteString(strings.Repeat("x", maxLine+1))
		var asked atomic.Int32
		c := Copier{Ask: func(context.Context, ID) []record.Port {
			asked.Add(1)
			time.Sleep(time.Second)
			return nil
		}}
		start := time.Now()
		err := c.Copy(t.Context(), bytes.NewReader(log.Bytes()), func(l Line) error {
			copied.Write(l.Text)
			return nil
		})
		if err != nil || asked.Load() != 50 || time.Since(start) != time.Second || !bytes.Equal(log.Bytes(), copied.Bytes()) {
			t.Errorf("%d lookups took %v, and %d of %d bytes were copied: %v", asked.Load(), time.Since(start), copied.Len(), log.Len(), err)
		}
	})
}

func FuzzFind(f *testing.F) {
	f.Add([]byte("dgid:fe80::2:c903:8:a25b: rlid 703 guid 0x0002c9030008a25b"))
	f.Fuzz(func(t *testing.T, line []byte) {
		end := 0
		for _, m := range find(line, nil) {
			if m.end < end || m.end > len(line) || (m.ID == ID{}) {
				t.Errorf("got %+v after %d", m, end)
			}
			end = m.end
		}
	})
}
