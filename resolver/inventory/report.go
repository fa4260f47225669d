package inventory

import (
	"fmt"
	"strconv"
	"strings"
)

// Bounds on a report, so that no file can flood the log or fill the memory.
const (
	maxExamples = 10
	maxFindings = 10000
	maxCauseLen = 280
)

// A Finding is something to say of a line, or of a whole file if Line is zero.
type Finding struct {
	File  string `json:"file"`
	Line  int    `json:"line,omitzero"`
	Cause string `json:"cause"`
}

func (f Finding) String() string {
	if f.Line == 0 {
		return f.File + ": " + f.Cause
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Cause)
}

// A report gathers what was wrong in one reading of the files.
type report struct {
	barren, skipped, disagreements, doubts tally
	// pools has the round-robin names, which are no problem.
	pools tally
	// unnamed counts the ports whose description is not a host's.
	unnamed int
}

// A tally counts findings of one sort, and keeps the first.
type tally struct {
	count    int
	findings []Finding
}

func (t *tally) add(path string, line int, cause error) {
	if t.count++; t.count <= maxFindings {
		t.findings = append(t.findings, Finding{path, line, printable(cause.Error())})
	}
}

func (t *tally) String() string {
	var examples []string
	for _, f := range t.findings[:min(t.count, maxExamples)] {
		examples = append(examples, f.String())
	}
	if t.count > maxExamples {
		examples = append(examples, fmt.Sprintf("and %d more", t.count-maxExamples))
	}
	return strings.Join(examples, "; ")
}

// printable shortens a cause that quotes a long field. Causes quote with %q, so
// they hold no control characters.
func printable(cause string) string {
	if len(cause) <= maxCauseLen {
		return cause
	}
	return strings.ToValidUTF8(cause[:maxCauseLen/2]+"..."+cause[len(cause)-maxCauseLen/2:], "")
}

func (r *report) problems() int {
	return r.barren.count + r.skipped.count + r.disagreements.count + r.doubts.count
}

// String returns the summary, on one line. It is empty if there is nothing to say.
func (r *report) String() string {
	var parts []string
	if r.barren.count > 0 {
		parts = append(parts, r.barren.String())
	}
	if n := r.skipped.count; n > 0 {
		parts = append(parts, fmt.Sprintf("skipped %s (%s)", plural(n, "line"), &r.skipped))
	}
	if n := r.disagreements.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s, in which the first wins (%s)", plural(n, "disagreement"), &r.disagreements))
	}
	if n := r.doubts.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", plural(n, "ambiguous name"), &r.doubts))
	}
	if n := r.pools.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", plural(n, "shared name"), &r.pools))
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
