package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/internal/state"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A server is a running Recorder.
type server struct {
	*Recorder
	t    *testing.T
	log  *logtest.Buffer
	stop func()
}

func startIn(t *testing.T, dir string) *server {
	s := &server{t: t, log: new(logtest.Buffer)}
	log := slog.New(slog.NewTextHandler(s.log, nil))
	folder := state.Open(dir, log)
	s.Recorder = NewRecorder(Config{Folder: folder, Log: log})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		folder.Close()
	})
	t.Cleanup(s.stop)
	return s
}

func (s *server) events(filter Filter) []api.Event {
	s.t.Helper()
	var events []api.Event
	err := s.Read(s.t.Context(), filter, func(line []byte) error {
		var e api.Event
		if err := json.Unmarshal(line, &e); err == nil {
			events = append(events, e)
		}
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return events
}

// expect checks the description of each event about a port, with its host's name first.
func (s *server) expect(want ...string) {
	s.t.Helper()
	var got []string
	for _, e := range s.events(Filter{}) {
		if e.GUID != 0 {
			got = append(got, e.Name+" "+e.Describe())
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("(-want +got):\n%s", diff)
	}
}

func port(isUp bool, lid hw.LID, downs uint16) query.ObservedPort {
	return query.ObservedPort{
		GUID: 0x21, Device: hw.PortID{Device: "mlx5_0", Number: 1}, LID: lid, Rate: 400 * hw.Gbps,
		HasLink: isUp, IsActive: isUp, Downs: downs,
	}
}

func (s *server) hear(ports ...query.ObservedPort) {
	for _, p := range ports {
		s.Observe(query.Observation{What: query.Described, Node: 0x20, Name: "b", Run: 1, Ports: []query.ObservedPort{p}})
	}
}

const (
	seen = "b mlx5_0/1 is up, LID 7, 400 Gb/s"
	down = "b mlx5_0/1 went down"
	up   = "b mlx5_0/1 came up"
)

func TestOnePulledCableIsOneEvent(t *testing.T) {
	s := startIn(t, "")
	s.hear(port(true, 7, 0), port(true, 7, 0))
	for _, cause := range []query.Cause{query.BySM, query.ByAnswer} {
		s.Observe(query.Observation{What: query.PortsDown, Cause: cause, Ports: []query.ObservedPort{{GUID: 0x21}}})
	}
	s.hear(port(false, 7, 1), port(false, 7, 1), port(true, 7, 1))
	s.expect(seen, down+", as the SM reports", up)
}

func TestTheCounterShowsFlapsThatWereNotHeard(t *testing.T) {
	s := startIn(t, "")
	s.hear(port(true, 7, 0), port(true, 7, 3))
	s.expect(seen, down+" (3 times)", up)
}

func TestARestartRepeatsNothingAndMarksItsGap(t *testing.T) {
	dir := t.TempDir()
	first := startIn(t, dir)
	first.hear(port(true, 7, 0))
	first.stop()

	second := startIn(t, dir)
	second.hear(port(true, 8, 0))
	events := second.events(Filter{})
	gap := events[len(events)-1].After.Local().Format(time.DateTime)
	second.expect(seen, "b mlx5_0/1 has LID 8 in place of 7, at some time since "+gap)
	if last := events[len(events)-1]; last.After.IsZero() || last.Number != uint64(len(events)) {
		t.Errorf("the move may have come in the gap, and the numbers must go on: %+v", last)
	}
}

func TestAFlappingPortTakesLittleRoom(t *testing.T) {
	const flaps = 5000
	s := startIn(t, "")
	s.hear(port(true, 7, 0))
	for n := range uint16(flaps) {
		s.hear(port(false, 7, n+1), port(true, 7, n+1))
	}
	downs := s.events(Filter{Type: api.PortDown})
	total := 0
	for _, e := range downs {
		total += e.Times()
	}
	if len(downs) > eventsPerSubject || total != flaps {
		t.Errorf("%d events stand for %d downs", len(downs), total)
	}
}

func TestAPortWithManyEventsLosesNoneOfItsIPs(t *testing.T) {
	const ips = 3 * eventsPerSubject
	s := startIn(t, "")
	p := port(true, 7, 0)
	s.hear(p)
	for n := range byte(ips) {
		p.IPs = []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, n + 1})}
		s.hear(p)
	}
	if claims := s.events(Filter{Type: api.IPClaimed}); len(claims) != ips {
		t.Errorf("%d of %d IPs have an event", len(claims), ips)
	}
}

func TestAMovedAdapterDoesNotGiveItsOldLIDToItsNewHost(t *testing.T) {
	s := startIn(t, "")
	s.hear(port(true, 7, 0))
	s.Observe(query.Observation{What: query.Described, Node: 0x30, Name: "c", Run: 2, Ports: []query.ObservedPort{port(true, 9, 0)}})

	lids := map[string][]hw.LID{}
	for _, e := range s.events(Filter{}) {
		if e.LID != 0 {
			lids[e.Name] = append(lids[e.Name], e.LID)
		}
	}
	if diff := cmp.Diff(map[string][]hw.LID{"b": {7}, "c": {9}}, lids); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// openSample copies a state folder of format 1. Every later version must go on reading it.
func openSample(t *testing.T) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return dir
}

var sample = []string{"b mlx5_0/1 is up, LID 7, 400 Gb/s, 10.0.0.2", down, up}

func TestTheSampleOpens(t *testing.T) {
	s := startIn(t, openSample(t))
	s.hear(port(true, 7, 1))
	s.expect(sample...)
	want := []api.Port{{Device: "mlx5_2", Port: 1, GUID: 0x13, BestRate: 400 * hw.Gbps}}
	if diff := cmp.Diff(want, s.OwnPorts()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatIsWholeInADamagedFileIsRead(t *testing.T) {
	for name, damage := range map[string]string{
		"cut by kill -9":  `{"v":1,"time":"2027-01-31T03:20:00Z","type":"port_do`,
		"zeros":           strings.Repeat("\x00", 2*maxLine),
		"garbage":         "\xff\xfe}\n{]\n",
		"a later version": `{"v":2,"time":"2027-01-31T03:20:00Z","type":"port_down","guid":"0000000000000021"}` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := openSample(t)
			path := filepath.Join(dir, "history.jsonl")
			whole, err := os.ReadFile(path)
			if err == nil {
				err = os.WriteFile(path, append(whole, damage...), 0o600)
			}
			if err != nil {
				t.Fatal(err)
			}
			s := startIn(t, dir)
			s.hear(port(true, 7, 1), port(false, 7, 2))
			s.expect(append(slices.Clone(sample), down)...)
			if starts := s.events(Filter{Type: api.ServerStarted}); len(starts) != 2 {
				t.Errorf("the first new line is lost: %+v", starts)
			}
		})
	}
}

func TestEventsOutlastAFolderThatCannotBeWritten(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(blocker, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	first := startIn(t, blocker)
	first.hear(port(true, 7, 0))
	first.expect(seen)
	if n := strings.Count(first.log.String(), "cannot write the history"); n != 1 {
		t.Errorf("%d warnings in:\n%s", n, first.log)
	}

	if err := os.Remove(blocker); err != nil {
		t.Fatal(err)
	}
	first.stop()
	startIn(t, blocker).expect(seen)
}

func TestTheOldestEventsGoFirst(t *testing.T) {
	dir := t.TempDir()
	s := &store{dir: func() string { return dir }, name: "history", log: slog.New(slog.DiscardHandler)}
	const events, limit = 4000, 32 << 20
	for n := range uint64(events) {
		s.add(&api.Event{Format: api.EventFormat, Type: api.Conflict, Number: n + 1, Detail: strings.Repeat("x", 10_000)})
	}
	s.close()

	// The library removes old files in the background.
	var first, last api.Event
	size := limit + 1
	for deadline := time.Now().Add(time.Minute); size > limit && time.Now().Before(deadline); {
		snap := s.snapshot()
		var lines [][]byte
		size = 0
		_ = snap.each(Filter{}, func(line []byte) error {
			size += len(line) + 1
			lines = append(lines[:min(len(lines), 1)], bytes.Clone(line))
			return nil
		})
		snap.close()
		if err := errors.Join(json.Unmarshal(lines[0], &first), json.Unmarshal(lines[1], &last)); err != nil {
			t.Fatal(err)
		}
	}
	if size > limit || size < limit/2 || first.Number == 1 || last.Number != events {
		t.Errorf("%d bytes hold the events %d to %d", size, first.Number, last.Number)
	}
}

func (s *server) downs() (total int) {
	for _, e := range s.events(Filter{Type: api.PortDown}) {
		total += e.Times()
	}
	return total
}

func (s *server) hearRun(run uint64, p query.ObservedPort) {
	s.Observe(query.Observation{What: query.Described, Node: 0x20, Name: "b", Run: run, Ports: []query.ObservedPort{p}})
}

func TestAPeersCounterStartsAgainWithItsRun(t *testing.T) {
	dir := t.TempDir()
	first := startIn(t, dir)
	first.hear(port(true, 7, 0), port(true, 7, 5))
	first.hearRun(2, port(true, 7, 0))
	first.stop()

	second := startIn(t, dir)
	second.hearRun(2, port(true, 7, 4))
	downs := second.events(Filter{Type: api.PortDown})
	if len(downs) != 2 || downs[1].Count != 4 || downs[1].After.IsZero() {
		t.Errorf("want four more downs, which may have come in the gap: %+v", downs)
	}
}

func TestOldDownsAreNotCountedAgainOnceTheRunsStartIsRotatedOut(t *testing.T) {
	dir := openSample(t)
	if err := os.Remove(filepath.Join(dir, "history-2027-01-31T03-05-00.000.jsonl")); err != nil {
		t.Fatal(err)
	}
	s := startIn(t, dir)
	s.hear(port(true, 7, 1))
	s.expect(down, up)
}

func TestAFalseAlarmHidesNoLaterFlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startIn(t, "")
		alarm := func(downs uint16) {
			s.Observe(query.Observation{What: query.PortsDown, Cause: query.BySM, Ports: []query.ObservedPort{{GUID: 0x21}}})
			s.hear(port(true, 7, downs))
		}
		s.hear(port(true, 7, 0))
		// The host's first word comes before it has read its counter.
		alarm(0)
		time.Sleep(3 * time.Second)
		s.hear(port(true, 7, 1))
		if got := s.downs(); got != 1 {
			t.Errorf("one flap counts as %d", got)
		}

		alarm(1)
		time.Sleep(time.Minute)
		s.hear(port(true, 7, 2))
		if got := s.downs(); got != 3 {
			t.Errorf("a flap, a false alarm and a flap count as %d", got)
		}
	})
}

func ownPort400(device string, guid hw.GUID) query.ObservedPort {
	p := port(true, hw.LID(guid), 0)
	p.Device.Device, p.GUID, p.State = device, guid, hw.PortActive
	return p
}

// expectOwn has the server see its own ports, and checks the state and the downs of each port that it then lists.
func (s *server) expectOwn(run uint64, ports []query.ObservedPort, want string) {
	s.t.Helper()
	s.Observe(query.Observation{What: query.Described, IsOwn: true, Node: 1, Name: "a", Run: run, Ports: ports})
	if err := s.CatchUp(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	var got []string
	for _, p := range s.OwnPorts() {
		got = append(got, fmt.Sprintf("%s:%d:%d", p.Device, p.State, p.Downs))
	}
	if strings.Join(got, " ") != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func TestALostAdapterStaysMissingThoughAnotherTakesItsName(t *testing.T) {
	s := startIn(t, "")
	s.expectOwn(1, []query.ObservedPort{ownPort400("mlx5_0", 0xa), ownPort400("mlx5_1", 0xb)}, "mlx5_0:4:0 mlx5_1:4:0")
	s.expectOwn(2, []query.ObservedPort{ownPort400("mlx5_0", 0xb)}, "mlx5_0:4:0 gone-000000000000000a:0:1")
	s.expectOwn(3, []query.ObservedPort{ownPort400("mlx5_0", 0xc), ownPort400("mlx5_1", 0xb)}, "mlx5_0:4:0 mlx5_1:4:0")
}

func TestALinkThatIsSlowToTrainAtBootDoesNotFlap(t *testing.T) {
	s := startIn(t, "")
	active := ownPort400("mlx5_0", 0xa)
	training := active
	training.HasLink, training.IsActive, training.State = false, false, hw.PortDown
	s.expectOwn(1, []query.ObservedPort{active}, "mlx5_0:4:0")
	s.expectOwn(2, []query.ObservedPort{training}, "mlx5_0:1:0")
}
