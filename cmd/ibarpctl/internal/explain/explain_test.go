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

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// describe gives a LID, an IP or a GUID, and then any port number after a slash.
func describe(id ID) string {
	text := query.Target{LID: id.LID, GUID: id.GUID, IP: id.IP}.String()
	if id.Port != 0 {
		text += fmt.Sprint("/", id.Port)
	}
	return text
}

func TestSpellings(t *testing.T) {
	const guid = "0002c9030008a25b"
	for line, want := range map[string]string{
		"SEND s-e [rqpn 0xa66 rlid 703] [inl len 18]":                            "703",
		"ibv_create_ah(dlid=703 sl=0 port=1 src_path_bits=0)":                    "703",
		"NET/IB: Dev 0 Port 1 qpn 41 mtu 5 LID 703":                              "703",
		"remote_lid = 703, Local LID: 12; \"slid\":9":                            "703 12 9",
		"ib0: PathRec LID 0x02bf for GID fe80::2:c903:8:a25b":                    "703 " + guid,
		"remoteGids fe80:0000:0000:0000:0002:c903:0008:a25b.":                    guid,
		"localGid ::1 remoteGidsfe80::2:c903:8:a25b (Recv)":                      guid,
		"dgid:fe80::2:c903:8:a25b: failed":                                       guid,
		"orig_dgid 0xfe800000000000000002c9030008a25b":                           guid,
		"node_guid: 0002:C903:0008:A25B":                                         guid,
		"port 0x0002c9030008a25b":                                                guid,
		"GUID 0x7700000000000001":                                                "7700000000000001",
		"80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:08:a2:5b":            guid,
		"invalid 5, valid=7, solid 3, lids 4, lid_mask_count 2, mlid 500":        "",
		"lid 0 lid 49152 lid 65536 lid 0012 lid 2bf lid 12ms lid 2.5":            "",
		"RIP: ffff888100abcdef va 0x00007f14fde0f300 at 12:34:56.789":            "",
		"50:6b:4b:cb:be:ce v10.0.0.2 10.0.0.2.5 1.2.3 10.0.0.256 std::abc::dead": "",
		"127.0.0.1 0.0.0.0 224.0.0.1 ff02::1:ff00:2 took 1700000000123 ms":       "",
		"from LID1:6 QP1:0x1 to LID2:107":                                        "6 107",
		"lid1....................0x6 LID703":                                     "6 703",
		"Lid:.............6 SMLid:......2 LMC:....1":                             "6 2",
		"LID range [107, 110] of node":                                           "107",
		"interface:0x0002c9030008a25b":                                           guid,
		"no lid. 5 tries, lid7 3 times":                                          "",
		"from LID:240 Port 5 TID:0x31":                                           "240 240/5",
		"GUID 0x2c9030008a25b port 17: [PortXmitWait == 90210]":                  guid + " " + guid + "/17",
		"dlid=240 port=1, lid 3 port 256, lid 4 ports 2":                         "240 3 4",
		"[1](2c9030008a25b)":                                                     guid,
		"PortGuid:........................0x7700000000000001":                    "7700000000000001",
		"peer 10.0.0.6<40117> and 10.0.1.12@o2ib1: 10.0.0.7:22.":                 "10.0.0.6 10.0.1.12 10.0.0.7",
		"::ffff:10.0.0.2 fd00::2<40117> [2001:db8::2:c903:8:a25b]:22":            "10.0.0.2 fd00::2 2001:db8::2:c903:8:a25b",
		"peer fe80::202:c903:8:a25b%ib0<40117>":                                  "fe80::202:c903:8:a25b",
		"commit 0002c9030008a25b0002c9030008a25b0002c903 x" + guid:               "",
	} {
		var got []string
		for _, m := range find([]byte(line), []Maker{0x0002c9}) {
			got = append(got, describe(m.ID))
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
		c := Copier{Ask: func(context.Context, ID) Owners {
			asked.Add(1)
			time.Sleep(time.Second)
			return Owners{}
		}}
		start := time.Now()
		err := c.Copy(t.Context(), bytes.NewReader(log.Bytes()), func(l Line) error {
			copied.Write(l.Text)
			return nil
		})
		if err != nil || !bytes.Equal(log.Bytes(), copied.Bytes()) {
			t.Errorf("%d of %d bytes were copied: %v", copied.Len(), log.Len(), err)
		}
		if took := time.Since(start); asked.Load() != 50 || took != time.Second {
			t.Errorf("%d lookups took %v; want 50, all within one second", asked.Load(), took)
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
