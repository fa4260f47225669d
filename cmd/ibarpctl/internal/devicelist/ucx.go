package devicelist

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

const ucxVariable = "UCX_NET_DEVICES"

// UCX describes the Unified Communication X library, which most MPI libraries use.
var UCX = &Library{
	Variable:    ucxVariable,
	files:       ucxFiles,
	assignments: ucxAssignments,
	parse:       parseUCX,
}

var ucxAssignment = assignmentPattern(ucxVariable)

// ucxFiles lacks the file that UCX looks for beside its own library, since only UCX knows where that is.
func ucxFiles(p Process) []string {
	const name = "ucx.conf"
	files := []string{name}
	for _, variable := range []string{"UCX_CONFIG_DIR", "HOME"} {
		if folder := p.getenv(variable); folder != "" {
			files = append(files, filepath.Join(folder, name))
		}
	}
	return append(files, "/etc/ucx/"+name)
}

// ucxAssignments goes from the bottom, because UCX takes the last line that sets a variable.
func ucxAssignments(lines []string) []assignment {
	var found []assignment
	inSection := false
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inSection = true
		}
		value, ok := valueOn(line, ucxAssignment)
		if !ok {
			continue
		}
		// A section can have conditions, such as the model of the CPU, under which alone it counts.
		isCertain := strings.HasPrefix(line, ucxVariable) && !inSection
		found = append(found, assignment{value: value, line: i + 1, mayBeIgnored: !isCertain})
	}
	slices.Reverse(found)
	return found
}

// parseUCX reads "all", or [^]ENTRY,ENTRY... A ^ makes it a list of the ports not to use.
// An entry is a shell pattern for DEVICE:PORT, or for a whole device.
func parseUCX(value string) (list, error) {
	value, excludes := strings.CutPrefix(value, "^")
	texts := splitEntries(value)
	if slices.Contains(texts, "all") {
		return list{excludes: !excludes}, nil
	}
	l := list{excludes: excludes}
	for _, pattern := range texts {
		if _, err := path.Match(pattern, ""); err != nil || strings.ContainsAny(pattern, " \t^") {
			return list{}, fmt.Errorf("%.80q is not a device such as mlx5_0:1", pattern)
		}
		matches := func(port hw.PortID) bool {
			// The pattern has been checked, so neither call fails.
			isPort, _ := path.Match(pattern, PortName(port))
			isDevice, _ := path.Match(pattern, port.Device)
			return isPort || isDevice
		}
		l.entries = append(l.entries, entry{text: pattern, matches: matches})
	}
	return l, nil
}
