package nss

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// messagePrefix starts each line that the module prints under IBARP_NSS_DEBUG.
const messagePrefix = "libnss_ibarp: "

// Lookup looks a name up as other programs do. It runs getent, because a static Go
// program does not use libc. If the lookup fails, the error has the module's own reason.
func Lookup(ctx context.Context, name string) error {
	getent := exec.CommandContext(ctx, "getent", "hosts", name)
	getent.Env = append(os.Environ(), "IBARP_NSS_DEBUG=1")
	output, err := getent.CombinedOutput()
	if err == nil {
		return nil
	}
	if getent.ProcessState == nil { // getent could not be started.
		return fmt.Errorf("getent hosts %s: %w", name, err)
	}

	reason := "the module was not asked: it is not installed, or an earlier source ended the search, or nss.conf lacks the zone"
	for line := range strings.Lines(string(output)) {
		if message, ok := strings.CutPrefix(line, messagePrefix); ok {
			reason = strings.TrimPrefix(strings.TrimSpace(message), name+": ")
		}
	}
	return fmt.Errorf("getent hosts %s: %s", name, reason)
}
