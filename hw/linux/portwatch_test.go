package linux

import (
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// A firmware is a machine that counts how often each file of its ports is read. It can make a read hang.
type firmware struct {
	mu      sync.Mutex
	machine machine
	reads   map[string]int
	hung    map[string]chan struct{}
}

func newFirmware(devices ...string) *firmware {
	f := &firmware{machine: machine{}, reads: map[string]int{}, hung: map[string]chan struct{}{}}
	for n, device := range devices {
		f.machine.port(device, hw.GUID(n+1))
	}
	return f
}

func (f *firmware) Open(name string) (fs.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if strings.HasPrefix(name, devicesDir) {
		f.reads[name]++
	}
	if wake := f.hung[name]; wake != nil {
		f.mu.Unlock()
		<-wake
		f.mu.Lock()
	}
	return f.machine.tree().Open(name)
}

func portFile(device, name string) string { return devicesDir + "/" + device + "/ports/1/" + name }

func (f *firmware) set(device, name, line string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.machine.set(portFile(device, name), line)
}

func (f *firmware) hang(device, name string) (release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wake := make(chan struct{})
	f.hung[portFile(device, name)] = wake
	return sync.OnceFunc(func() { close(wake) })
}

// takeReads returns the counts since the last call.
func (f *firmware) takeReads() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	reads := f.reads
	f.reads = map[string]int{}
	return reads
}

// A twoAdapters is a host with ib0 on the adapter a, and ib1 on the adapter b.
type twoAdapters struct {
	*firmware
	watch  portWatch
	log    logtest.Buffer
	devs   []netdev
	events map[hw.PortID]portEvents
}

var portA, portB = hw.PortID{Device: "a", Number: 1}, hw.PortID{Device: "b", Number: 1}

func onTwoAdapters(t *testing.T, test func(*testing.T, *twoAdapters)) {
	synctest.Test(t, func(t *testing.T) {
		h := &twoAdapters{
			firmware: newFirmware("a", "b"),
			devs:     []netdev{ipoib(0, 1), ipoib(1, 2)},
			events:   map[hw.PortID]portEvents{},
		}
		h.watch = portWatch{tree: tree{h.firmware}, log: slog.New(slog.NewTextHandler(&h.log, nil)), lookAgain: func() {}}
		test(t, h)
	})
}

// glance describes the interfaces without waiting for a reading. It gives each one's LID,
// with a star for each time that its port has registered again.
func (h *twoAdapters) glance() string {
	found, troubles, _ := h.watch.describe(h.devs, h.events)
	var states []string
	for _, i := range found {
		state := "down"
		if i.Up() {
			state = i.Port.LID.String() + strings.Repeat("*", int(i.Port.Reregistrations))
		} else if troubles[i.ID] != nil {
			state = "trouble"
		}
		states = append(states, i.Name+"="+state)
	}
	return strings.Join(states, " ")
}

// look is like glance, but waits for the readings that it starts.
func (h *twoAdapters) look() string {
	h.glance()
	synctest.Wait()
	return h.glance()
}

// poll looks as often as Watch does, for a time, and returns the last description.
func (h *twoAdapters) poll(d time.Duration) (state string) {
	for range d / settlingPoll {
		time.Sleep(settlingPoll)
		state = h.look()
	}
	return state
}

func (h *twoAdapters) setCarrier(n int, on bool) {
	h.devs[n].carrier = on
	h.devs[n].carrierChanges++
}

func TestIdlePortsAreReadTwiceAMinute(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		h.set("b", "state", "1: DOWN")
		h.setCarrier(1, false)
		same(t, "at first", h.look(), "ib0=26 ib1=down")
		h.takeReads()
		h.poll(portLifetime - time.Second)
		same(t, "files read", fmt.Sprint(slices.Collect(maps.Keys(h.takeReads()))), "[]")

		h.set("a", "sm_lid", "0x9")
		h.poll(time.Minute)
		reads := h.takeReads()
		for _, name := range []string{"state", "lid", "lid_mask_count", "sm_lid", "rate"} {
			same(t, name, reads[portFile("a", name)]+reads[portFile("b", name)], 4)
		}
		same(t, "SM", h.watch.described[1].Port.SMLID, 9)
	})
}

func TestNoEventIsToldWithAnOlderLID(t *testing.T) {
	for name, test := range map[string]struct {
		event         func(*twoAdapters)
		before, after string
	}{
		"a flap between two looks": {
			func(h *twoAdapters) { h.devs[0].carrierChanges += 2 },
			"ib0=26 ib1=26", "ib0=7 ib1=26",
		},
		"a request to register": {
			func(h *twoAdapters) { h.events[portA] = portEvents{reregistrations: 1} },
			"ib0=26 ib1=26", "ib0=7* ib1=26",
		},
		"a new child": {
			func(h *twoAdapters) { h.devs = append(h.devs, ipoib(2, 1)) },
			"ib0=26 ib1=26", "ib0=7 ib1=26 ib2=7",
		},
		"carrier's return": {func(h *twoAdapters) {
			h.set("a", "lid", "0x1a")
			h.setCarrier(0, false)
			h.look()
			h.set("a", "lid", "0x7")
			h.setCarrier(0, true)
		}, "ib0=down ib1=26", "ib0=7 ib1=26"},
	} {
		onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
			h.look()
			h.set("a", "lid", "0x7")
			test.event(h)
			same(t, name, h.glance(), test.before)
			same(t, name, h.look(), test.after)
		})
	}
}

func TestHintsOfAnotherSMHaveThePortReadOnceASecond(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		h.look()
		h.takeReads()
		for n := range uint32(100) {
			h.events[portA] = portEvents{saTroubles: n + 1}
			h.poll(settlingPoll)
		}
		same(t, "readings in 5 s", h.takeReads()[portFile("a", "sm_lid")], 5)

		h.set("a", "sm_lid", "0x9")
		h.events[portB] = portEvents{reregistrations: 1}
		h.poll(minHintedReading)
		same(t, "the SM of a port that has no IP", h.watch.described[1].Port.SMLID, 9)
	})
}

func TestAHungAdapterDelaysNoNews(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		h.look()
		release := h.hang("a", "state")
		defer release()
		h.takeReads()
		same(t, "with no event", h.poll(2*time.Minute), "ib0=26 ib1=26")
		same(t, "readings that hang", h.takeReads()[portFile("a", "state")], 1)
		same(t, "warnings", h.log.Count("cannot read a port"), 1)

		h.setCarrier(1, false)
		same(t, "the other's loss", h.glance(), "ib0=26 ib1=down")
		h.look()
		h.set("b", "lid", "0x7")
		h.setCarrier(1, true)
		same(t, "the other's return", h.look(), "ib0=26 ib1=7")
		h.setCarrier(0, false)
		same(t, "its own loss", h.glance(), "ib0=trouble ib1=7")
		h.setCarrier(0, true)
		same(t, "its own return", h.look(), "ib0=trouble ib1=7")
		release()
		same(t, "released", h.poll(2*settlingPoll), "ib0=26 ib1=7")
	})
}

func TestAnAdapterThatHangsAtTheStartIsListedAsDown(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		release := h.hang("a", "state")
		defer release()
		same(t, "at first", h.look(), "ib1=26")
		same(t, "by the deadline", h.poll(portDeadline), "ib0=trouble ib1=26")
	})
}

func TestAFailedReadingMattersOnlyAfterAnEvent(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		h.look()
		h.set("a", "lid", "N/A")
		same(t, "with no event", h.poll(2*time.Minute), "ib0=26 ib1=26")
		h.takeReads()
		h.poll(time.Minute)
		same(t, "retries in a minute", h.takeReads()[portFile("a", "lid")], 2)

		h.devs[0].carrierChanges += 2
		same(t, "after a flap", h.look(), "ib0=trouble ib1=26")
		h.set("a", "lid", "0x7")
		same(t, "mended", h.poll(2*settlingPoll), "ib0=7 ib1=26")
	})
}

func TestAPortThatLagsBehindItsCarrierIsReadAgain(t *testing.T) {
	onTwoAdapters(t, func(t *testing.T, h *twoAdapters) {
		h.set("a", "state", "3: ARMED")
		same(t, "at first", h.look(), "ib0=down ib1=26")
		h.set("a", "state", "4: ACTIVE")
		same(t, "soon", h.poll(settlingPoll), "ib0=26 ib1=26")
	})
}
