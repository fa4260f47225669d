// Package socketfile makes a listening unix socket with an exact file mode. It
// replaces the socket of a server that has died, and never any other file.
package socketfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// maxPathLen is the room in a sockaddr_un, less one byte for the NUL.
const maxPathLen = 107

// A Listener is a unix socket together with its file.
type Listener struct {
	*net.UnixListener
	Path string
	file fs.FileInfo
}

// Listen makes a socket in a folder that exists. network is "unix" or "unixpacket".
func Listen(network, path string, mode fs.FileMode) (*Listener, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	if err := removeStale(network, path); err != nil {
		return nil, err
	}
	listener, err := bind(network, path, mode)
	if err != nil {
		return nil, err
	}
	// The umask may have taken some of the mode away.
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	file, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	listener.SetUnlinkOnClose(false) // Close first checks whose file it is.
	return &Listener{UnixListener: listener, Path: path, file: file}, nil
}

func checkPath(path string) error {
	isAbstract := path == "" || strings.ContainsAny(path[:1], "@\x00")
	if isAbstract {
		return errors.New("it must be a file's path: an abstract socket would be open to everybody")
	}
	if len(path) > maxPathLen {
		return fmt.Errorf("its path has %d bytes, and Linux allows %d", len(path), maxPathLen)
	}
	return nil
}

// bind sets the mode before it binds. Linux then makes the file with that mode,
// so the socket is never open to more users than intended, even for a moment.
func bind(network, path string, mode fs.FileMode) (*net.UnixListener, error) {
	setMode := func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), uint32(mode)) })
		return cmp.Or(err, chmodErr)
	}
	config := net.ListenConfig{Control: setMode}
	listener, err := config.Listen(context.Background(), network, path)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

// removeStale removes the file at path if it is a socket on which nobody listens.
func removeStale(network, path string) error {
	file, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if file.Mode().Type() != fs.ModeSocket {
		return errors.New("something that is not a socket is in its place")
	}

	conn, err := new(net.Dialer).DialContext(context.Background(), network, path)
	if err == nil {
		return errors.Join(errors.New("another server is listening on it"), conn.Close())
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("another server may be listening on it: %w", err)
	}
	return os.Remove(path)
}

// InPlace reports whether the path still leads to this socket.
func (l *Listener) InPlace() bool {
	file, err := os.Lstat(l.Path)
	return err == nil && os.SameFile(file, l.file)
}

// Close also removes the file, unless the path has since become another server's.
func (l *Listener) Close() error {
	var removeErr error
	if l.InPlace() {
		removeErr = os.Remove(l.Path)
	}
	return errors.Join(removeErr, l.UnixListener.Close())
}
