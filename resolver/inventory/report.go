package inventory

import (
	"fmt"
	"strconv"
	"strings"
)

// These limits keep a bad file from flooding the log or filling the memory.
const (
	maxExamples = 10
	maxFindings = 10000
	maxCauseLen = 280
)

// A Finding is a problem or a note about a line, or about a whole file if Line is zero.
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
	// noFabric has the files that are a command's output, but describe no fabric.
	noFabric tally
	// skipped has the lines that could not be read.
	skipped tally
	// disagreements has the lines that contradict an earlier line.
	disagreements tally
	// ambiguities has the names that could mean one machine or several.
	ambiguities tally
	// sharedNames has the round-robin names, which are not a problem.
	sharedNames tally
	// unnamed counts the ports whose description names no host.
	unnamed int
}

// A tally counts findings of one sort, and keeps the first maxFindings of them.
type tally struct {
	count    int
	findings []Finding
}

func (t *tally) add(path string, line int, cause error) {
	t.count++
	if t.count <= maxFindings {
		t.findings = append(t.findings, Finding{path, line, shorten(cause.Error())})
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

// shorten cuts the middle out of a cause that quotes a long field. Causes quote with %q, so
// they hold no control characters.
func shorten(cause string) string {
	if len(cause) <= maxCauseLen {
		return cause
	}
	start := cause[:maxCauseLen/2]
	end := cause[len(cause)-maxCauseLen/2:]
	return strings.ToValidUTF8(start+"..."+end, "")
}

func (r *report) problems() int {
	return r.noFabric.count + r.skipped.count + r.disagreements.count + r.ambiguities.count
}

// String returns the summary, on one line. It is empty if there is nothing to say.
func (r *report) String() string {
	var parts []string
	if r.noFabric.count > 0 {
		parts = append(parts, r.noFabric.String())
	}
	if n := r.skipped.count; n > 0 {
		parts = append(parts, fmt.Sprintf("skipped %s (%s)", plural(n, "line"), &r.skipped))
	}
	if n := r.disagreements.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s, in which the first wins (%s)", plural(n, "disagreement"), &r.disagreements))
	}
	if n := r.ambiguities.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", plural(n, "ambiguous name"), &r.ambiguities))
	}
	if n := r.sharedNames.count; n > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", plural(n, "shared name"), &r.sharedNames))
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
