package control

import (
	"os"
	"path/filepath"

	"github.com/ibarp/coredns-ibarp/internal/socketfile"
)

// Only the server's user and group may use the control socket.
const (
	folderMode = 0o750
	socketMode = 0o660
)

func listen(path string) (*socketfile.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return nil, err
	}
	return socketfile.Listen("unix", path, socketMode)
}
