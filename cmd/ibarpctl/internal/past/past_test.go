package past

import (
	"net/netip"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

var start = time.Date(2027, 1, 31, 3, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }

func TestParseTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := start.In(berlin)
	for text, want := range map[string]time.Time{
		"2027-01-31T03:10:00Z":      minute(10),
		"2027-01-31 04:10:00+01:00": minute(10),
		"2027-01-31 04:10":          minute(10),
		"2027-01-31\u00a004:10:00":  minute(10),
		"2027-01-31T04:10:00":       minute(10),
		"2027-01-31 04:10:00.500":   minute(10).Add(time.Second / 2),
		"2027-01-31":                minute(-240),
		"90m":                       minute(-90),
		"1d":                        minute(-24 * 60),
	} {
		if got, err := ParseTime(text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{"": "write a", "12": "write a", "-1h": "write a", "03:10": "write a", "2026-10-25 02:30": "came twice"} {
		if _, err := ParseTime(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func event(at int, what api.EventType, name string, guid hw.GUID, lid hw.LID) api.Event {
	return api.Event{Time: minute(at), Type: what, Name: name, Device: "mlx5_0", Port: 1, GUID: guid, LID: lid}
}

func withIP(e api.Event) api.Event {
	e.IPs = []netip.Addr{netip.MustParseAddr("10.0.0.9")}
	return e
}

func moved(e api.Event, old string, after time.Time) api.Event {
	e.Old, e.After = old, after
	return e
}

func TestWhoHadAnID(t *testing.T) {
	ip := ID{IP: netip.MustParseAddr("10.0.0.9")}
	tenures := NewTenures([]api.Event{
		withIP(event(0, api.PortSeen, "a", 1, 7)),
		event(0, api.PortSeen, "b", 2, 8),
		event(5, api.PortSeen, "", 3, 9),
		event(6, api.PortSeen, "named-later", 3, 9),
		moved(event(10, api.LIDMoved, "a", 1, 8), "7", time.Time{}),
		moved(event(10, api.LIDMoved, "b", 2, 7), "8", time.Time{}),
		withIP(event(12, api.IPClaimed, "a", 11, 0)),
		withIP(event(15, api.IPClaimed, "b", 2, 7)),
		moved(event(16, api.LIDMoved, "rotated-out", 4, 41), "40", time.Time{}),
		{Time: minute(30), Type: api.ServerStarted, After: minute(20)},
		moved(event(31, api.LIDMoved, "a", 1, 7), "8", minute(20)),
		moved(event(31, api.LIDMoved, "b", 2, 8), "7", minute(20)),
		event(40, api.PortSeen, "c", 1, 7),
		event(50, api.PortDown, "b", 2, 8),
		event(55, api.PortSeen, "heir", 5, 8),
		event(60, api.PortUp, "b", 2, 8),
		moved(event(60, api.LIDMoved, "b", 2, 80), "8", time.Time{}),
	})
	for _, c := range []struct {
		id   ID
		at   int
		want string
	}{
		{ID{LID: 7}, -1, ""},
		{ID{LID: 7}, 9, "a"},
		{ID{LID: 7}, 10, "b"},
		{ID{LID: 7}, 25, "b a"}, // The server was not listening.
		{ID{LID: 7}, 35, "a"},
		{ID{LID: 7}, 45, "c"}, // The adapter has moved to another host.
		{ID{LID: 8}, 52, "b"},
		{ID{LID: 8}, 56, "heir"},
		{ID{LID: 8}, 60, "heir"},
		{ID{GUID: 1}, 35, "a"},
		{ID{GUID: 1}, 45, "c"},
		{ID{LID: 9}, 5, "named-later"},
		{ID{LID: 40}, 3, "rotated-out"},
		{ip, 14, "a"},
		{ip, 15, "b"},
	} {
		var names []string
		for _, port := range tenures.At(c.id, minute(c.at)) {
			names = append(names, port.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%+v at minute %d: got %q, want %q", c.id, c.at, got, c.want)
		}
	}
	if n := len(tenures.Of(ip)); n != 2 {
		t.Errorf("the IP has had %d holders, though one move was within a host", n)
	}
	if !tenures.HadOtherLID(4, 7, minute(18)) || tenures.HadOtherLID(4, 7, minute(25)) {
		t.Error("a port's LID must be certain before the gap, and no longer in it")
	}
}

func TestFlapsCountMergedEvents(t *testing.T) {
	merged := event(9, api.PortDown, "b", 2, 8)
	merged.Count = 40
	got := Flaps([]api.Event{event(1, api.PortDown, "a", 1, 7), event(2, api.PortUp, "a", 1, 7), event(3, api.PortDown, "b", 2, 8), merged})
	if len(got) != 2 || got[0].Name != "b" || got[0].Downs != 41 || !got[0].Last.Equal(minute(9)) || got[1].Downs != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAStoryHasThePortsReturnHoweverLateThatComes(t *testing.T) {
	events := []api.Event{event(1, api.PortDown, "a", 1, 7), event(90, api.PortUp, "a", 1, 7), event(91, api.PortUp, "b", 2, 8)}
	isEarly := func(e *api.Event) bool { return e.Time.Before(minute(10)) }
	stories := Stories(events, isEarly)
	if len(stories) != 1 {
		t.Fatalf("got %d stories, want only that of the port which went down", len(stories))
	}
	want := "went down at " + Format(minute(1)) + ", and came back"
	if got := strings.Join(stories[0].Clauses(), "; "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
