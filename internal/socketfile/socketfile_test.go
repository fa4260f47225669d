package socketfile

import (
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func expectMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	file, err := os.Lstat(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := file.Mode().Perm(); got != want {
		t.Errorf("the socket's mode is %v, want %v", got, want)
	}
}

func setUmask(t *testing.T, mask int) {
	before := syscall.Umask(mask)
	t.Cleanup(func() { syscall.Umask(before) })
}

func TestSocketIsNeverMoreOpenThanItsMode(t *testing.T) {
	t.Chdir(t.TempDir())
	setUmask(t, 0)
	listener, err := bind("unix", "sock", 0o660)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	expectMode(t, "sock", 0o660)
}

func TestUmaskDoesNotNarrowTheMode(t *testing.T) {
	t.Chdir(t.TempDir())
	setUmask(t, 0o077)
	listener, err := Listen("unixpacket", "sock", 0o666)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	expectMode(t, "sock", 0o666)
}

func TestOnlyADeadServersSocketIsReplaced(t *testing.T) {
	for _, network := range []string{"unix", "unixpacket"} {
		t.Run(network, func(t *testing.T) {
			t.Chdir(t.TempDir())
			first, err := Listen(network, "sock", 0o600)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := Listen(network, "sock", 0o600); err == nil {
				t.Fatal("a live server's socket was replaced")
			}

			first.UnixListener.Close() // Like a crash, this leaves the file.
			second, err := Listen(network, "sock", 0o600)
			if err != nil {
				t.Fatal(err)
			}
			if err := second.Close(); err != nil {
				t.Error(err)
			}
			if _, err := os.Lstat("sock"); !os.IsNotExist(err) {
				t.Errorf("after Close: %v", err)
			}
		})
	}
}
