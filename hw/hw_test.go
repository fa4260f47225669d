package hw

import (
	"encoding/json"
	"fmt"
	"testing"
)

// reprint returns a function that parses a text, and prints the value again.
func reprint[T fmt.Stringer](parse func(string) (T, error)) func(string) (string, error) {
	return func(s string) (string, error) {
		value, err := parse(s)
		return value.String(), err
	}
}

func TestParse(t *testing.T) {
	const addr = "80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:08:a2:5b"
	for _, tc := range []struct {
		parse func(string) (string, error)
		good  map[string]string
		bad   []string
	}{
		{
			reprint(ParseGUID),
			map[string]string{"0x2C9030008A25B": "0002c9030008a25b", "0002:c903:0008:a25b": "0002c9030008a25b"},
			[]string{"", "0x", "10002c9030008a25b", "2:c903:8:a25b", "-1"},
		},
		{
			reprint(ParseGID),
			map[string]string{"fe80:0000:0000:0000:0002:c903:0008:a25b": "fe80::2:c903:8:a25b"},
			[]string{"10.0.0.1", "fe80::1%ib0", "fe80"},
		},
		{reprint(ParseLID), map[string]string{"552": "552", "0x1a": "26", "010": "10"}, []string{"65536", "1a", ""}},
		{reprint(ParseQPN), map[string]string{"48": "0x000048", "0xffffff": "0xffffff"}, []string{"0x1000000"}},
		{reprint(ParseQKey), map[string]string{"0xb1b": "0x00000b1b"}, []string{"0x100000000"}},
		{reprint(ParsePKey), map[string]string{"8123": "0x8123"}, []string{"0x10000", "default"}},
		{reprint(ParseRate), map[string]string{"2.5": "2.5", "400": "400"}, []string{"-1", "NaN", "1e10", "fast"}},
		{reprint(ParseAddr), map[string]string{addr: addr}, []string{addr[:26], addr + ":00", "8000" + addr[5:]}},
	} {
		for text, want := range tc.good {
			if got, err := tc.parse(text); got != want || err != nil {
				t.Errorf("%q reads as %q, %v; want %q", text, got, err, want)
			}
		}
		for _, text := range tc.bad {
			if got, err := tc.parse(text); err == nil {
				t.Errorf("%q reads as %q; want an error", text, got)
			}
		}
	}
}

func TestGroups(t *testing.T) {
	broadcast := BroadcastGroup(0x0123)
	if got, want := broadcast.String(), "00:ff:ff:ff:ff:12:40:1b:81:23:00:00:00:00:00:00:ff:ff:ff:ff"; got != want {
		t.Errorf("broadcast group = %s, want %s", got, want)
	}
	broadcast.GID[1] = 0x15 // This is the site-local scope.
	if got, want := ExtendedGroup(broadcast).String(), "00:ff:ff:ff:ff:15:40:1b:81:23:00:00:00:00:00:00:0f:ff:49:42"; got != want {
		t.Errorf("extended group = %s, want %s", got, want)
	}
}

func TestIdentifiersAreTextInJSON(t *testing.T) {
	type identifiers struct {
		GUID GUID
		GID  GID
		QPN  QPN
		QKey QKey
		PKey PKey
	}
	const want = `{"GUID":"fffffffffffffffe","GID":"fe80::7","QPN":"0x000048","QKey":"0x00000b1b","PKey":"0xffff"}`
	original := identifiers{1<<64 - 2, NewGID(DefaultPrefix, 7), 0x48, 0xb1b, DefaultPKey}
	if got, err := json.Marshal(original); string(got) != want || err != nil {
		t.Errorf("Marshal = %s, %v; want %s", got, err, want)
	}
	var back identifiers
	if err := json.Unmarshal([]byte(want), &back); back != original || err != nil {
		t.Errorf("Unmarshal = %v, %v; want %v", back, err, original)
	}
}
