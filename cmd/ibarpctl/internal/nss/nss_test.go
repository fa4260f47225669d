package nss

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEnabled(t *testing.T) {
	for content, want := range map[string]bool{
		"passwd: files\nhosts:\tfiles ibarp dns\n": true,
		" hosts:ibarp dns":                         true,
		"hosts: files dns # ibarp":                 false,
		"#hosts: ibarp\nhosts: dns\nrpc: ibarp":    false,
		"":                                         false,
	} {
		if got := Enabled(fstest.MapFS{"etc/nsswitch.conf": {Data: []byte(content)}}); got != want {
			t.Errorf("%q: got %v", content, got)
		}
	}
}

func TestServer(t *testing.T) {
	for content, want := range map[string]string{
		"zone a\n# server 127.0.0.1:54\n":  defaultServer,
		"\ufeffSERVER\t[::1]:54 # own\r\n": "[::1]:54",
		"zone a\nserver 127.0.0.1:54":      "127.0.0.1:54",
	} {
		if got := Server(fstest.MapFS{"etc/ibarp/nss.conf": {Data: []byte(content)}}); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestLookupSaysWhyItFailed(t *testing.T) {
	for script, want := range map[string]string{
		`echo "libnss_ibarp: $2: no server listens" >&2; exit 2`: "getent hosts a.ib.internal: no server listens",
		"exit 2": "the module was not asked",
	} {
		folder := t.TempDir()
		t.Setenv("PATH", folder)
		if err := os.WriteFile(filepath.Join(folder, "getent"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := Lookup(t.Context(), "a.ib.internal"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}
