package nss

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLookupSaysWhyItFailed(t *testing.T) {
	for script, want := range map[string]string{
		`echo "libnss_ibarp: $2: no server listens" >&2; exit 2`: "getent hosts a.ib.internal: no server listens",
		"exit 2": "the module was not asked",
	} {
		folder := t.TempDir()
		t.Setenv("PATH", folder)
		must(t, os.WriteFile(filepath.Join(folder, "getent"), []byte("#!/bin/sh\n"+script), 0o755))
		err := Lookup(t.Context(), "a.ib.internal")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
