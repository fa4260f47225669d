//go:build fabric

package containers

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// imageFolder is where the script prepare has unpacked the image's archive, as the guest sees it.
const imageFolder = "/mnt/bin/image"

// An image is a root file system, and how to start a program in it.
type image struct {
	root   string
	Config struct {
		User                 string
		Entrypoint, Cmd, Env []string
	}
}

// unpackImage returns an image whose root can be written to, so that only the manifest can make it read-only.
func unpackImage(t *testing.T) image {
	t.Helper()
	var index [1]struct {
		Config string
		Layers []string
	}
	readJSON(t, filepath.Join(imageFolder, "manifest.json"), &index)
	unpacked := image{root: t.TempDir()}
	readJSON(t, filepath.Join(imageFolder, index[0].Config), &unpacked)
	for _, layer := range index[0].Layers {
		// Large blocks are quicker to read from the shared folder.
		tar := exec.Command("tar", "--blocking-factor", "2048", "-xf", filepath.Join(imageFolder, layer), "-C", unpacked.root)
		if output, err := tar.CombinedOutput(); err != nil {
			t.Fatalf("tar: %v: %s", err, output)
		}
	}
	return unpacked
}

func readJSON[T any](t *testing.T, path string, into *T) {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(data, into))
}
