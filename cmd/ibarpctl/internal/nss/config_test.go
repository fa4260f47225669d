package nss

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

// hostWith returns the root of a host that has these files, by their absolute paths.
func hostWith(files map[string]string) fs.FS {
	root := fstest.MapFS{}
	for path, content := range files {
		root[relative(path)] = &fstest.MapFile{Data: []byte(content)}
	}
	return root
}

func TestTheServerIsTheSocketUnlessTheFileNamesAPort(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 SocketPath,
		"zone a\n# server 127.0.0.1:54\n":  SocketPath,
		"\ufeffSERVER\t[::1]:54 # own\r\n": "[::1]:54",
		"zone a\nserver 127.0.0.1:54":      "127.0.0.1:54",
	} {
		config, err := ReadConfig(hostWith(map[string]string{ConfigPath: content}))
		if err != nil || config.Server() != want {
			t.Errorf("%q: got %q, %v; want %q", content, config.Server(), err, want)
		}
	}
}

func TestAFileThatTurnsTheModuleOffIsAnError(t *testing.T) {
	for content, want := range map[string]string{
		"server 127.0.0.1":                      "/etc/ibarp/nss.conf, line 1: server takes",
		"servers 127.0.0.1:53":                  "line 1: a line starts with",
		"server 127.0.0.1:53\nreverse maybe":    "line 2: reverse takes yes or no",
		"server 127.0.0.1:53\n\nserver [::1]:5": "line 3: an earlier line",
	} {
		_, err := ReadConfig(hostWith(map[string]string{ConfigPath: content}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
