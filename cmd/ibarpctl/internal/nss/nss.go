// Package nss tells whether this host's programs reach ibarp through its NSS module, and whether that works.
package nss

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const (
	defaultServer = "127.0.0.1:1053"
	messagePrefix = "libnss_ibarp: "
)

// Enabled reports whether nsswitch.conf has the module among its sources of hosts.
func Enabled(root fs.FS) bool {
	return slices.Contains(wordsAfter(root, "etc/nsswitch.conf", "hosts:"), "ibarp")
}

// Server returns the address that the module asks.
func Server(root fs.FS) string {
	return cmp.Or(strings.Join(wordsAfter(root, "etc/ibarp/nss.conf", "server"), " "), defaultServer)
}

// wordsAfter returns the rest of the first line that starts with key.
func wordsAfter(root fs.FS, path, key string) []string {
	content, _ := fs.ReadFile(root, path) // both files are optional
	for line := range strings.Lines(strings.TrimPrefix(strings.ToLower(string(content)), "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), key); ok {
			return strings.Fields(rest)
		}
	}
	return nil
}

// Lookup looks a name up through libc, which a static Go program does not use. Its error has the module's own reason.
func Lookup(ctx context.Context, name string) error {
	getent := exec.CommandContext(ctx, "getent", "hosts", name)
	getent.Env = append(os.Environ(), "IBARP_NSS_DEBUG=1")
	output, err := getent.CombinedOutput()
	if err == nil {
		return nil
	}
	reason := "the module was not asked: it is not installed, or an earlier source has the last word"
	if getent.ProcessState == nil {
		reason = err.Error()
	}
	for line := range strings.Lines(string(output)) {
		if message, ok := strings.CutPrefix(line, messagePrefix); ok {
			reason = strings.TrimPrefix(strings.TrimSpace(message), name+": ")
		}
	}
	return fmt.Errorf("getent hosts %s: %s", name, reason)
}
