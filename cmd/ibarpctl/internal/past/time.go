// Package past answers questions from the server's history: which events concern a host, which
// ports have flapped, and who had a LID, a GUID or an IP at some time. The package does no I/O.
package past

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Layout is how the commands print a local time. ParseTime reads it.
const Layout = "2006-01-02 15:04:05"

// localLayouts have no zone. Each also takes a fraction of a second.
var localLayouts = []string{Layout, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// ParseTime reads a time in RFC 3339, a local time such as "2027-01-31 03:10", or an age such as "12h" or "7d".
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if age, isAge := parseAge(text); isAge {
		return now.Add(-age), nil
	}
	withZone, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err == nil {
		return withZone, nil
	}
	for _, layout := range localLayouts {
		local, err := time.ParseInLocation(layout, text, now.Location())
		if err == nil {
			return local, checkUnambiguous(local, text)
		}
	}
	return time.Time{}, errors.New(`write a time such as "2027-01-31 03:10" or 2027-01-31T03:10:00Z, or an age such as 12h or 7d`)
}

func parseAge(text string) (time.Duration, bool) {
	if number, isDays := strings.CutSuffix(text, "d"); isDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0
}

// checkUnambiguous refuses a local time that came twice, because the clocks were put back.
func checkUnambiguous(local time.Time, text string) error {
	for _, other := range []time.Time{local.Add(-time.Hour), local.Add(time.Hour)} {
		if other.Format(Layout) == local.Format(Layout) {
			return fmt.Errorf("%s came twice, because the clocks were put back: write it as %s or as %s",
				text, local.Format(time.RFC3339), other.Format(time.RFC3339))
		}
	}
	return nil
}

// Format writes a time in this host's zone.
func Format(t time.Time) string { return t.Local().Format(Layout) }
