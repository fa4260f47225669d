package devicelist

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

const ncclVariable = "NCCL_IB_HCA"

// NCCL describes NVIDIA's collective communications library.
var NCCL = &Library{
	Variable:    ncclVariable,
	listPrefix:  "=", // Without it, mlx5_1 would also mean mlx5_10.
	files:       ncclFiles,
	assignments: ncclAssignments,
	parse:       parseNCCL,
}

var (
	ncclAssignment = assignmentPattern(ncclVariable)
	// ncclEntry matches DEVICE[:PORT[:RAIL[:PLANE]]]. Its groups are the device, the port, and the rest.
	ncclEntry = regexp.MustCompile(`^([\w.-]+)(?::(-?\d*)((?::-?\d*)*))?$`)
)

func ncclFiles(p Process) []string {
	const siteFile = "/etc/nccl.conf"
	if named := p.getenv("NCCL_CONF_FILE"); named != "" {
		return []string{named, siteFile}
	}
	return []string{filepath.Join(p.Home(), ".nccl.conf"), siteFile}
}

// ncclAssignments goes from the top, because NCCL takes the first line that sets a variable.
func ncclAssignments(lines []string) []assignment {
	var found []assignment
	for i, line := range lines {
		value, ok := valueOn(line, ncclAssignment)
		if !ok {
			continue
		}
		// NCCL reads only a line that starts with exactly NAME=.
		isExact := strings.HasPrefix(line, ncclVariable+"=")
		found = append(found, assignment{value: value, line: i + 1, mayBeIgnored: !isExact})
	}
	return found
}

// parseNCCL reads [^][=]ENTRY,ENTRY... A ^ makes it a list of the ports not to use.
// An entry's device is the start of a name, unless the list has the =.
func parseNCCL(value string) (list, error) {
	value, excludes := strings.CutPrefix(value, "^")
	value, wholeNames := strings.CutPrefix(value, "=")
	texts := splitEntries(value)
	if len(texts) == 0 {
		// To NCCL an empty list has every port, so a lone ^ excludes them all.
		return list{excludes: !excludes}, nil
	}
	l := list{excludes: excludes}
	for _, text := range texts {
		e, err := parseNCCLEntry(text, wholeNames)
		if err != nil {
			return list{}, err
		}
		l.entries = append(l.entries, e)
	}
	return l, nil
}

func parseNCCLEntry(text string, wholeName bool) (entry, error) {
	match := ncclEntry.FindStringSubmatch(text)
	if match == nil {
		return entry{}, fmt.Errorf("%.80q is not of the form mlx5_0 or mlx5_0:1", text)
	}
	device := match[1]
	number, err := strconv.Atoi(match[2])
	anyNumber := err != nil || number < 0 // The port is left out, or is -1.

	matches := func(port hw.PortID) bool {
		if !anyNumber && int(port.Number) != number {
			return false
		}
		if wholeName {
			return port.Device == device
		}
		return strings.HasPrefix(port.Device, device)
	}
	return entry{text: text, matches: matches, suffix: match[3]}, nil
}
