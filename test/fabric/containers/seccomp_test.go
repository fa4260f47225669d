//go:build fabric

package containers

import (
	"runtime"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// defaultSeccomp returns the default profile of CRI-O and Podman, for a process with these capabilities.
func defaultSeccomp(t *testing.T, capabilities []string) *specs.LinuxSeccomp {
	t.Helper()
	var profile struct {
		DefaultAction   specs.LinuxSeccompAction
		DefaultErrnoRet *uint
		Syscalls        []struct {
			specs.LinuxSyscall
			Includes, Excludes struct{ Arches, Caps []string }
		}
	}
	readJSON(t, "/usr/share/containers/seccomp.json", &profile)

	held := func(name string) bool { return slices.Contains(capabilities, name) }
	lacked := func(name string) bool { return !held(name) }
	filter := &specs.LinuxSeccomp{DefaultAction: profile.DefaultAction, DefaultErrnoRet: profile.DefaultErrnoRet}
	for _, rule := range profile.Syscalls {
		forThisCPU := len(rule.Includes.Arches) == 0 || slices.Contains(rule.Includes.Arches, runtime.GOARCH)
		lacksNeeded := slices.ContainsFunc(rule.Includes.Caps, lacked)
		holdsExcluded := slices.ContainsFunc(rule.Excludes.Caps, held)
		if forThisCPU && !lacksNeeded && !holdsExcluded {
			filter.Syscalls = append(filter.Syscalls, rule.LinuxSyscall)
		}
	}
	return filter
}
