package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	folderMode = 0o750
	socketMode = 0o660
	// maxPathLen is sockaddr_un's room, less a NUL.
	maxPathLen = 107
)

// A socket is a listener that only its owner and group can reach.
type socket struct {
	*net.UnixListener
	path string
	file fs.FileInfo
}

func listen(path string) (*socket, error) {
	switch {
	case path == "" || strings.ContainsAny(path[:1], "@\x00"):
		return nil, errors.New("it must be a file's path: an abstract socket would be open to everybody")
	case len(path) > maxPathLen:
		return nil, fmt.Errorf("its path has %d bytes, and Linux allows %d", len(path), maxPathLen)
	}
	if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	listener, err := bind(path)
	if err != nil {
		return nil, err
	}
	// The umask may have taken the group's access away.
	chmodErr := os.Chmod(path, socketMode)
	file, statErr := os.Lstat(path)
	if err := cmp.Or(chmodErr, statErr); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	listener.SetUnlinkOnClose(false)
	return &socket{UnixListener: listener, path: path, file: file}, nil
}

// bind sets the mode first: Linux makes the file with it, so that it is never
// open to others, even for a moment.
func bind(path string) (*net.UnixListener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), socketMode) })
		return cmp.Or(err, chmodErr)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

// removeStale clears away the socket of a server that died, and nothing else.
func removeStale(path string) error {
	file, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case file.Mode().Type() != fs.ModeSocket:
		return errors.New("something that is not a socket is in its place")
	}
	conn, err := new(net.Dialer).DialContext(context.Background(), "unix", path)
	switch {
	case err == nil:
		return errors.Join(errors.New("another server is listening on it"), conn.Close())
	case !errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("another server may be listening on it: %w", err)
	}
	return os.Remove(path)
}

// inPlace reports whether the path still leads to this socket.
func (s *socket) inPlace() bool {
	file, err := os.Lstat(s.path)
	return err == nil && os.SameFile(file, s.file)
}

// Close removes the file too, unless that has since become another server's.
func (s *socket) Close() error {
	var removeErr error
	if s.inPlace() {
		removeErr = os.Remove(s.path)
	}
	return errors.Join(removeErr, s.UnixListener.Close())
}
