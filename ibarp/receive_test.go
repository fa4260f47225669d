package ibarp

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// The cache after peerRecord.
const (
	peerPort1 = "20/peer aware port=21 lid=7 [10.0.0.2] [ib0]"
	peerPort2 = "20/peer aware port=22 lid=8 [10.0.1.2] [ib1]"
)

func TestUnflaggedSenderTakesItsPortGUID(t *testing.T) {
	f := newFixture(t, Config{})
	sender := portAddr(0x21)
	sender.Flags = hw.FlagConnected | 0x20
	f.hear(ib0, hw.Broadcast, kernelARP(sender, "10.0.0.2"))
	f.wantCache("21/ legacy port=21 lid=0 [10.0.0.2] [ib0]")
}

func TestAwareSenderGivesItsGUID(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Multicast, peerRecord())
	f.wantCache(peerPort1, peerPort2)
}

func TestFlaggedSenderIsUnidentifiedUntilItAnswers(t *testing.T) {
	running(t, func(t *testing.T, f *fixture) {
		f.hear(ib0, hw.Broadcast, kernelARP(flagged(portAddr(0x21)), "10.0.0.2"))
		f.wantCache("21/ unidentified port=21 lid=0 [10.0.0.2] [ib0]")
		if n, err := f.Lookup(t.Context(), query.Query{Target: query.Target{IP: ip("10.0.0.2")}}, nil); err != nil || n.GUID != 0 || len(n.Endpoints) != 1 {
			t.Errorf("Lookup = %+v, %v; want one endpoint and no GUID", n, err)
		}
		if all := f.takeSent(); len(all) != 1 || all[0].to != portAddr(0x21) || !all[0].Extended || all[0].Kind != wire.Request {
			t.Errorf("sent %+v; want one extended request, by unicast", all)
		}

		f.hear(ib0, hw.Unicast, peerRecord())
		f.wantCache(peerPort1, peerPort2)
		time.Sleep(time.Minute)
		if all := f.takeSent(); len(all) != 0 {
			t.Errorf("went on to send %+v", all)
		}
	})
}

func TestUnidentifiedOnTheExtendedGroupGoesNoFurther(t *testing.T) {
	f := newFixture(t, Config{})
	withoutGUID := peerRecord()
	withoutGUID.GUID = 0
	f.hear(ib0, hw.Multicast, withoutGUID)
	f.hear(ib0, hw.Multicast, kernelARP(flagged(portAddr(0x21)), "10.0.0.2"))
	f.wantCache()
	f.wantDrops(neigh.DropUnidentified, 2)
}

func TestKernelOfAnAwareNodeNeitherDemotesNorSplitsIt(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Multicast, peerRecord())
	f.hear(ib0, hw.Broadcast, kernelARP(portAddr(0x21), "10.0.0.2"))
	f.hear(ib1, hw.Broadcast, kernelARP(flagged(portAddr(0x22)), "10.0.1.2"))
	f.hear(ib1, hw.Broadcast, kernelARP(portAddr(0x22), "10.0.0.2")) // its sibling's IP
	f.wantCache(peerPort1, peerPort2)
}

func TestRecordAbsorbsLegacyEntries(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib1, hw.Broadcast, kernelARP(portAddr(0x22), "10.0.0.2")) // wrongly, by ARP flux
	f.hear(ib0, hw.Broadcast, kernelARP(portAddr(0x21), "10.0.0.9"))
	f.hear(ib0, hw.Multicast, peerRecord())
	f.wantCache(peerPort1, peerPort2)
}

func TestKnownNodeGainsIPsEndpointsAndLinks(t *testing.T) {
	f := newFixture(t, Config{})
	container := portAddr(0x21)
	container.QPN++
	f.hear(ib0, hw.Broadcast, kernelARP(portAddr(0x21), "10.0.0.2"))
	f.hear(ib1, hw.Broadcast, kernelARP(portAddr(0x21), "10.0.0.3"))
	f.hear(ib0, hw.Broadcast, kernelARP(container, "10.0.0.4"))
	f.wantCache("21/ legacy port=21 lid=0 [10.0.0.2 10.0.0.3] [ib0 ib1]", "21/ legacy port=21 lid=0 [10.0.0.4] [ib0]")
}

func TestSenderWithoutAnIPStaysOutOfLevel1(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Broadcast, kernelARP(portAddr(0x21), ""))
	f.wantCache("21/ legacy port=21 lid=0 [] [ib0]")
}

func TestSecondClaimantOfAnIP(t *testing.T) {
	for name, holderAnswers := range map[string]bool{"loses to an answer": true, "wins by silence": false} {
		t.Run(name, func(t *testing.T) {
			running(t, func(t *testing.T, f *fixture) {
				holder, rival := kernelARP(portAddr(0x21), "10.0.0.2"), kernelARP(portAddr(0x31), "10.0.0.2")
				go func() { _, _ = f.Lookup(t.Context(), query.Query{Target: query.Target{IP: holder.SenderIP}}, nil) }()
				synctest.Wait()
				f.hear(ib0, hw.Broadcast, holder)
				time.Sleep(time.Second)

				f.hear(ib0, hw.Broadcast, rival)
				f.wantCache("21/ legacy port=21 lid=0 [10.0.0.2] [ib0]", "31/ legacy port=31 lid=0 [] [ib0]")
				if holderAnswers {
					f.hear(ib0, hw.Broadcast, holder)
				}
				time.Sleep(time.Second + time.Millisecond)
				f.hear(ib0, hw.Broadcast, rival)
				if holderAnswers {
					f.wantCache("21/ legacy port=21 lid=0 [10.0.0.2] [ib0]", "31/ legacy port=31 lid=0 [] [ib0]")
				} else {
					f.wantCache("31/ legacy port=31 lid=0 [10.0.0.2] [ib0]")
				}
				if got := f.Stats().Conflicts["ip"]; (got == 1) != holderAnswers {
					t.Errorf("%d conflicts", got)
				}
			})
		})
	}
}

func TestNothingLocalCanBeTakenOver(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib1, hw.Broadcast, kernelARP(flagged(portAddr(hw.GUID(ib0))), "10.0.0.7"))
	f.wantDrops(core.DropOwn, 1)

	twin := peerRecord()
	twin.GUID = f.Status().GUID
	f.hear(ib0, hw.Multicast, twin)
	f.wantCache()

	thief := peerRecord()
	thief.Record.Name = "self"
	thief.Record.Endpoints[0].IPs = []netip.Addr{ip("10.0.0.1")}
	thief.Record.Endpoints[1].Addr = portAddr(hw.GUID(ib1))
	f.hear(ib0, hw.Multicast, thief)
	f.wantCache("20/ aware port=21 lid=7 [] [ib0]")
	if got := f.Stats().Conflicts; got["guid"] != 1 || got["name"] != 1 || got["ip"] != 1 {
		t.Errorf("conflicts = %v; want one each of guid, name and ip", got)
	}
}

func TestMalformedPacketsChangeNothing(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Multicast, peerRecord())
	moved := peerRecord()
	moved.Record.Sequence++
	moved.Record.Endpoints[0].LID++
	packet := moved.Append(nil)
	observer{f.Engine}.Received(hw.Packet{Interface: ib0, Delivery: hw.Multicast, ARP: packet[:len(packet)-1]})
	moved.Sender = portAddr(0x23) // which its record does not list
	f.hear(ib0, hw.Multicast, moved)
	f.wantDrops(neigh.DropMalformed, 2)
	f.wantCache(peerPort1, peerPort2)
}

func TestLateRecordsAreIgnored(t *testing.T) {
	f := newFixture(t, Config{})
	withLID := func(incarnation wire.Incarnation, sequence wire.Sequence, lid hw.LID) *wire.Message {
		m := peerRecord()
		m.Record.Incarnation, m.Record.Sequence, m.Record.Endpoints[0].LID = incarnation, sequence, lid
		return m
	}
	f.hear(ib0, hw.Multicast, withLID(5, 2, 7))
	f.hear(ib0, hw.Multicast, withLID(5, 1, 66))
	f.wantCache(peerPort1, peerPort2)

	f.hear(ib0, hw.Multicast, withLID(3, 1, 9))
	f.hear(ib0, hw.Multicast, withLID(5, 3, 66))
	f.wantCache("20/peer aware port=21 lid=9 [10.0.0.2] [ib0]", peerPort2)
	f.wantDrops(neigh.DropOutdated, 2)
}

func TestGoodbyeKeepsNameAndGUIDButNotLIDs(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Multicast, peerRecord())
	goodbye := peerRecord()
	goodbye.Kind = wire.Goodbye
	f.hear(ib0, hw.Multicast, goodbye)
	f.hear(ib0, hw.Multicast, peerRecord()) // overtaken by the goodbye
	f.wantCache("20/peer legacy port=21 lid=0 [10.0.0.2] [ib0]", "20/peer legacy port=22 lid=0 [10.0.1.2] [ib1]")
}

func TestAbsenceCountsOnlyOnceAllPartsHaveCome(t *testing.T) {
	f := newFixture(t, Config{})
	f.hear(ib0, hw.Multicast, peerRecord())
	first, second := peerRecord(), peerRecord()
	first.Parts, first.Record.Sequence, first.Record.Endpoints = 2, 2, first.Record.Endpoints[:1]
	second.Parts, second.Record.Sequence, second.Record.Endpoints = 2, 2, second.Record.Endpoints[:1]
	second.Part, second.Record.Endpoints[0].IPs = 1, []netip.Addr{ip("10.0.0.3")}

	f.hear(ib0, hw.Multicast, second)
	f.hear(ib0, hw.Multicast, second)
	f.wantCache(peerPort1, peerPort2)
	f.hear(ib0, hw.Multicast, first)
	f.wantCache("20/peer aware port=21 lid=7 [10.0.0.2 10.0.0.3] [ib0]")
}

func TestOnlyExtendedRequestsForThisNodeAreAnswered(t *testing.T) {
	running(t, func(t *testing.T, f *fixture) {
		standard := kernelARP(portAddr(0x21), "10.0.0.2")
		standard.Questions[0].IP = ip("10.0.0.1")
		f.hear(ib0, hw.Broadcast, standard)
		request := peerRecord()
		request.Kind = wire.Request
		for question, want := range map[query.Target]int{
			{IP: ip("10.0.0.1")}: 1, {IP: ip("10.0.1.1")}: 1, {Name: "self"}: 1, {GUID: 1}: 1, {GUID: 2}: 1,
			{IP: ip("10.0.0.3")}: 0, {Name: "other"}: 0, {GUID: 3}: 0,
		} {
			request.Serial, request.Questions = request.Serial+1, []query.Target{question}
			f.hear(ib0, hw.Multicast, request)
			f.hear(ib0, hw.Multicast, request) // the copy from its other port
			time.Sleep(time.Second)
			if all := f.takeSent(); len(all) != want {
				t.Errorf("%v got %d replies, want %d", question, len(all), want)
			}
		}
	})
}

// FuzzReceive sends the engine a series of packets, each behind a byte for how it
// comes and one for its length.
func FuzzReceive(f *testing.F) {
	var seed []byte
	for i, m := range []*wire.Message{kernelARP(portAddr(0x22), "10.0.0.2"), peerRecord(), kernelARP(flagged(portAddr(0x21)), "10.0.1.2"), peerRecord()} {
		packet := m.Append(nil)
		seed = append(append(seed, byte(i), byte(len(packet))), packet...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, series []byte) {
		engine := newFixture(t, Config{Capacity: 2})
		impatient, cancel := context.WithCancel(t.Context())
		cancel()
		for len(series) > 2 {
			how, end := series[0], min(2+int(series[1]), len(series))
			observer{engine.Engine}.Received(hw.Packet{Interface: ib0 + hw.InterfaceID(how/3%2), Delivery: hw.Delivery(how % 3), ARP: series[2:end]})
			_, _ = engine.Lookup(impatient, query.Query{Target: query.Target{IP: ip("10.0.0.2")}}, nil)
			if err := engine.checkIndexes(); err != nil {
				t.Fatal(err)
			}
			series = series[end:]
		}
	})
}
