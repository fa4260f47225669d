package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var (
	sameMessage = cmp.Options{cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()}
	ip          = netip.MustParseAddr
)

func addr(flags hw.Flags, qpn hw.QPN, port hw.GUID) hw.Addr {
	return hw.Addr{Flags: flags, QPN: qpn, GID: hw.NewGID(hw.DefaultPrefix, port)}
}

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}

// These bytes are the protocol: released engines must go on reading them.
var (
	standardRequest = unhex(`
		0020 0800 14 04 0001
		80 000048 fe80000000000000 0002c9030008a25a  0a000002
		00 000000 0000000000000000 0000000000000000  0a000003`)
	extendedRequest = unhex(`
		0020 0800 1c 04 0001
		90 000048 fe80000000000000 0002c9030008a25b 0002c9030008a25a  0a000002
		00 000000 0000000000000000 0000000000000000 0000000000000000  0a000003
		01
		01 0011 1122334455667788 00000007 0009 00 01 10
		02 0006 6e6f64653032
		03 001e 80000048fe800000000000000002c9030008a25b 0228 1000 000186a0 00 01
		04 0004 0a000002
		05 0010 fd000000000000000000000000000002
		06 000c 0000 00000123 11111111 6b76
		03 001e 80000049fe800000000000000002c9030008a25a 0000 0000 00000000 00 00
		10 0004 0a000004
		11 0010 fd000000000000000000000000000005
		12 0008 0002c90300001111
		13 0007 066e6f64653036`)
	announcement = unhex(`
		0020 0800 1c 04 0002
		90 000048 fe80000000000000 0002c9030008a25b 0002c9030008a25a  00000000
		00 000000 0000000000000000 0000000000000000 0000000000000000  00000000
		01
		01 0011 1122334455667788 00000007 0000 00 01 15
		07 0010 0002c9030008a25a 0002c9030008a25c
		03 001e 80000048fe800000000000000002c9030008a25b 0228 1000 000186a0 00 03`)
	goodbye = unhex(`
		0020 0800 1c 04 0002
		90 000048 fe80000000000000 0002c9030008a25b 0002c9030008a25a  00000000
		00 000000 0000000000000000 0000000000000000 0000000000000000  00000000
		01
		01 0011 1122334455667788 00000007 0000 00 01 12`)
	withClaimAge = unhex(`
		0020 0800 1c 04 0002
		90 000048 fe80000000000000 0002c9030008a25b 0002c9030008a25a  00000000
		00 000000 0000000000000000 0000000000000000 0000000000000000  00000000
		01
		01 0019 1122334455667788 00000007 0000 00 01 30 000000000000ea60`)
)

func TestGoldenBytes(t *testing.T) {
	for _, tc := range []struct {
		bytes   []byte
		message Message
	}{
		{standardRequest, Message{
			Sender: addr(0x80, 0x48, 0x0002c9030008a25a), SenderIP: ip("10.0.0.2"), Questions: []query.Target{{IP: ip("10.0.0.3")}},
		}},
		{extendedRequest, Message{
			Sender: addr(0x90, 0x48, 0x0002c9030008a25b), SenderIP: ip("10.0.0.2"),
			Extended: true, GUID: 0x0002c9030008a25a, Serial: 9, Parts: 1,
			Questions: []query.Target{{IP: ip("10.0.0.3")}, {IP: ip("10.0.0.4")}, {IP: ip("fd00::5")}, {GUID: 0x0002c90300001111}, {Name: "node06"}},
			Record: Record{Incarnation: 0x1122334455667788, Sequence: 7, Name: "node02", Endpoints: []Endpoint{
				{
					Addr: addr(0x80, 0x48, 0x0002c9030008a25b), LID: 552, MTU: 4096, Rate: 100 * hw.Gbps, Up: true,
					IPs: []netip.Addr{ip("10.0.0.2"), ip("fd00::2")}, Services: []query.Service{{Name: "kv", QPN: 0x123, QKey: 0x11111111}},
				},
				{Addr: addr(0x80, 0x49, 0x0002c9030008a25a)},
			}},
		}},
		{announcement, Message{
			Kind: Announcement, Unprompted: true, Sender: addr(0x90, 0x48, 0x0002c9030008a25b), Extended: true, GUID: 0x0002c9030008a25a, Parts: 1,
			Record: Record{
				Incarnation: 0x1122334455667788, Sequence: 7, DownPorts: []hw.GUID{0x0002c9030008a25a, 0x0002c9030008a25c},
				Endpoints: []Endpoint{{Addr: addr(0x80, 0x48, 0x0002c9030008a25b), LID: 552, MTU: 4096, Rate: 100 * hw.Gbps, Up: true, Virtual: true}},
			},
		}},
		{withClaimAge, Message{
			Kind: Reply, Sender: addr(0x90, 0x48, 0x0002c9030008a25b), Extended: true, GUID: 0x0002c9030008a25a, Parts: 1,
			EarlyRetry: true, ClaimAge: time.Minute, Record: Record{Incarnation: 0x1122334455667788, Sequence: 7},
		}},
		{goodbye, Message{
			Kind: Goodbye, Sender: addr(0x90, 0x48, 0x0002c9030008a25b), Extended: true, GUID: 0x0002c9030008a25a, Parts: 1,
			Record: Record{Incarnation: 0x1122334455667788, Sequence: 7},
		}},
	} {
		if got := tc.message.Append(nil); !bytes.Equal(got, tc.bytes) {
			t.Errorf("encoded\n%x, want\n%x", got, tc.bytes)
		}
		var got Message
		if err := got.Decode(tc.bytes); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tc.message, got, sameMessage); diff != "" {
			t.Errorf("decoded (-want +got):\n%s", diff)
		}
	}
}

// The release sets the flag 8 when it finds that paths differ.
func TestAnUnusedFlagIsIgnored(t *testing.T) {
	flagged := bytes.Replace(announcement, unhex("00000007 0000 00 01 15"), unhex("00000007 0000 00 01 1d"), 1)
	var m Message
	if err := m.Decode(flagged); err != nil || bytes.Equal(flagged, announcement) {
		t.Fatalf("%x gives %v", flagged, err)
	}
	if got := m.Append(nil); !bytes.Equal(got, announcement) {
		t.Errorf("it comes back as\n%x, not\n%x", got, announcement)
	}
}

func TestUnknownFieldsAndPaddingAreSkipped(t *testing.T) {
	var want, got Message
	err := errors.Join(want.Decode(extendedRequest), got.Decode(slices.Concat(extendedRequest, unhex("c8 0002 abcd 00 ff"))))
	if diff := cmp.Diff(want, got, sameMessage); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestBadPacketsAreRefused(t *testing.T) {
	patch := func(packet []byte, offset int, with string) []byte {
		packet = slices.Clone(packet)
		copy(packet[offset:], unhex(with))
		return packet
	}
	add := func(field string) []byte { return slices.Concat(extendedRequest, unhex(field)) }
	for name, packet := range map[string][]byte{
		"empty":                    nil,
		"short":                    standardRequest[:55],
		"Ethernet":                 patch(standardRequest, 0, "0001"),
		"address length":           patch(standardRequest, 4, "06"),
		"opcode":                   patch(standardRequest, 6, "0018"),
		"multicast sender":         patch(standardRequest, 12, "ff"),
		"QPN zero":                 patch(standardRequest, 9, "000000"),
		"port GUID zero":           patch(standardRequest, 20, "0000000000000000"),
		"multicast sender IP":      patch(standardRequest, 28, "e0000001"),
		"no version":               extendedRequest[:72],
		"no header":                extendedRequest[:73],
		"cut field":                extendedRequest[:len(extendedRequest)-1],
		"part past the last":       patch(extendedRequest, 90, "01"),
		"name with a newline":      add("02 0002 610a"),
		"reserved name":            add("02 0002 6970"),
		"half an IP":               add("04 0002 0a00"),
		"half a down port":         add("07 0004 0002c903"),
		"IP before any endpoint":   slices.Concat(goodbye, unhex("04 0004 0a000002")),
		"live with multicast LID":  add("03 001e 80000050fe800000000000000002c9030008a25b c000 1000 000186a0 00 01"),
		"service with no address":  add("06 000c 0000 00000000 00000000 6b76"),
		"question past its field":  add("13 0002 0561"),
		"longer than any datagram": slices.Concat(extendedRequest, make([]byte, hw.MaxARPLen)),
	} {
		if err := new(Message).Decode(packet); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v, want ErrMalformed", name, err)
		}
	}
	if err := new(Message).Decode(patch(extendedRequest, 72, "02")); !errors.Is(err, ErrVersion) {
		t.Errorf("version 2: %v, want ErrVersion", err)
	}
}

func TestRealCapture(t *testing.T) {
	capture, err := os.ReadFile("../../../../shared/data/ipoib.pcap")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("tcpdump's ipoib.pcap is not in ../shared/data")
	} else if err != nil {
		t.Fatal(err)
	}
	const fileHead, frameHead, linkHead, etherTypeARP = 24, 16, 44, 0x0806
	got := map[int]Message{}
	for number, rest := 1, capture[fileHead:]; len(rest) > 0; number++ {
		frame := rest[frameHead:][:bigEndian.Uint32(rest[8:])]
		rest = rest[frameHead+len(frame):]
		if bigEndian.Uint16(frame[linkHead-4:]) == etherTypeARP {
			var m Message
			if err := m.Decode(frame[linkHead:]); err != nil {
				t.Fatalf("frame %d: %v", number, err)
			}
			got[number] = m
		}
	}
	request := Message{Sender: addr(0x80, 0x4f, 0x0010e000014ad211), SenderIP: ip("192.168.56.10"), Questions: []query.Target{{IP: ip("192.168.56.24")}}}
	reply := Message{Kind: Reply, Sender: addr(0x80, 0x550, 0x0010e000664ab451), SenderIP: ip("192.168.56.24")}
	if diff := cmp.Diff(map[int]Message{6: request, 7: reply, 25: request, 26: reply}, got, sameMessage); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func largeRecord(endpoints, ipsEach int) Record {
	record := Record{Incarnation: 1, Name: strings.Repeat("n", 63)}
	for e := range endpoints {
		ep := Endpoint{Addr: addr(0, 0x48, hw.GUID(e+1)), LID: 1, Up: e%2 == 0, Bare: e%2 == 1, StandIn: e%3 == 0, Link: Link{Downs: uint16(e % 4)}, Device: hw.PortID{Device: fmt.Sprint("mlx5_", e), Number: 1}}
		for i := range ipsEach {
			ep.IPs = append(ep.IPs, ip(fmt.Sprintf("fd00::%x:%x", e, i)))
		}
		for i := range e % (query.MaxServices / 2) { // 255 parts hold no more
			ep.Services = append(ep.Services, query.Service{Name: fmt.Sprint("service", i), Port: 1})
		}
		record.Endpoints = append(record.Endpoints, ep)
	}
	return record
}

func TestPartsFitAndJoinUp(t *testing.T) {
	for _, record := range []Record{largeRecord(1, 1), largeRecord(2, 1000), largeRecord(MaxEndpoints, MaxIPs/MaxEndpoints)} {
		parts, whole := record.Split()
		if !whole {
			t.Fatalf("a record of %d endpoints was cut short", len(record.Endpoints))
		}
		var joined Record
		for i, part := range parts {
			m := Message{Sender: record.Endpoints[0].Addr, Extended: true, GUID: 1, Record: part, Part: uint8(i), Parts: uint8(len(parts))}
			kinds := []query.Target{{Name: "n"}, {Pool: "s"}, {GUID: 1}, {IP: ip("fd00::1")}, {IP: ip("10.0.0.1")}}
			for room := part.Room(); room >= QuestionSize(kinds[0]); kinds = append(kinds[1:], kinds[0]) {
				room -= QuestionSize(kinds[0])
				m.Questions = append(m.Questions, kinds[0])
			}
			var got Message
			if err := got.Decode(m.Append(nil)); err != nil || !joined.Join(&got.Record) || i == 0 && len(got.Questions) < 30 || len(m.Append(nil)) > MaxSent {
				t.Fatalf("part %d, with %d questions: %v", i, len(got.Questions), err)
			}
		}
		if diff := cmp.Diff(record, joined, sameMessage); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestRecordsPastTheLimits(t *testing.T) {
	record := largeRecord(1, MaxIPs+1)
	if _, whole := record.Split(); whole {
		t.Error("Split took too many IPs")
	}
	if new(Record).Join(&record) {
		t.Error("Join took too many IPs")
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range [][]byte{standardRequest, extendedRequest, announcement, goodbye} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		// One round puts lists in their usual order; a second must change nothing.
		var m Message
		if m.Decode(packet) != nil {
			return
		}
		var encoded [3][]byte
		for i := range encoded {
			encoded[i] = m.Append(nil)
			if err := m.Decode(encoded[i]); err != nil {
				t.Fatalf("our own encoding %x: %v", encoded[i], err)
			}
		}
		if !bytes.Equal(encoded[1], encoded[2]) {
			t.Errorf("%x became %x", encoded[1], encoded[2])
		}
	})
}

func TestReportsAndAWaitingPortReadBack(t *testing.T) {
	sender := addr(0x80, 0x48, 1)
	waiting := Endpoint{Addr: addr(0x80, 0x49, 2), Device: hw.PortID{Device: "mlx5_1", Number: 1}, Link: Link{IsWaiting: true, Downs: 3}}
	want := Message{
		Kind: Reply, Sender: sender, Extended: true, GUID: 1, Parts: 1,
		Record:  Record{Incarnation: 1, Endpoints: []Endpoint{{Addr: sender, LID: 1, Up: true}, waiting}},
		Reports: []hw.Trap{{Port: 7}, {Port: 8, InService: true}},
	}
	var got Message
	if err := got.Decode(want.Append(nil)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.Record, got.Record, sameMessage) + cmp.Diff(want.Reports, got.Reports); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
