package rig

import (
	"os"
	"strings"
	"testing"
	"time"
)

const (
	// patience is long, because emulation on a busy host stalls for seconds.
	patience     = 45 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Eventually waits until check returns nil. If that takes too long, it fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(pollInterval)
	}
}

// Throughout calls check again and again for the duration d, and fails the test at its first error.
func Throughout(t testing.TB, d time.Duration, check func() error) {
	t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatalf("%v into %v: %v", time.Since(start).Round(time.Millisecond), d, err)
		}
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return strings.TrimSpace(string(data))
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}
