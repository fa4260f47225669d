package inventory

import (
	"fmt"
	"strconv"
	"strings"
)

// Bounds on a report, so that no file can flood the log.
const (
	maxExamples = 10
	maxCauseLen = 200
)

// A report gathers what was wrong in one reading of the files.
type report struct {
	skipped, disagreements tally
	// unnamed counts the ports whose description is not a host's.
	unnamed int
}

// A tally counts problems of one sort, and keeps the first few.
type tally struct {
	count    int
	examples []string
}

func (t *tally) add(path string, line int, cause error) {
	t.count++
	if len(t.examples) < maxExamples {
		t.examples = append(t.examples, fmt.Sprintf("%s:%d: %s", path, line, printable(cause.Error())))
	}
}

func (t *tally) String() string {
	s := strings.Join(t.examples, "; ")
	if more := t.count - len(t.examples); more > 0 {
		s += fmt.Sprintf("; and %d more", more)
	}
	return s
}

// printable shortens a cause that quotes a long field. Causes quote with %q, so
// they hold no control characters.
func printable(cause string) string {
	if len(cause) <= maxCauseLen {
		return cause
	}
	return strings.ToValidUTF8(cause[:maxCauseLen/2]+"..."+cause[len(cause)-maxCauseLen/2:], "")
}

func (r *report) problems() int { return r.skipped.count + r.disagreements.count }

// String returns the summary, on one line. It is empty if there is nothing to say.
func (r *report) String() string {
	var parts []string
	if n := r.skipped.count; n > 0 {
		parts = append(parts, fmt.Sprintf("skipped %s (%s)", plural(n, "line"), &r.skipped))
	}
	if n := r.disagreements.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s, in which the first wins (%s)", plural(n, "disagreement"), &r.disagreements))
	}
	if r.unnamed > 0 {
		parts = append(parts, plural(r.unnamed, "port")+" with a factory, placeholder or repeated description, found by GUID only")
	}
	return strings.Join(parts, "; ")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
