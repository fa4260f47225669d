package control

import (
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	file, err := os.Lstat(path)
	if err != nil {
		t.Fatal(err)
	}
	return file.Mode().Perm()
}

func mustListen(t *testing.T, path string) *Server {
	t.Helper()
	s, err := Listen(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSocketIsForOwnerAndGroup(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o077))
	mustListen(t, "folder/strict")
	if mode := modeOf(t, "folder/strict"); mode != 0o660 {
		t.Errorf("with a strict umask, the socket is %v", mode)
	}
}

func TestStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: "sock"})
	if err != nil {
		t.Fatal(err)
	}
	dead.SetUnlinkOnClose(false)
	dead.Close()

	if err := mustListen(t, "sock").Close(); err != nil {
		t.Error(err)
	}
	if _, err := os.Lstat("sock"); !os.IsNotExist(err) {
		t.Errorf("after Close: %v", err)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	mustListen(t, "live")
	if err := os.WriteFile("file", []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("file", "link"); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"live":                   "another server is listening",
		"file":                   "not a socket",
		"link":                   "not a socket",
		"file/below":             "not a directory",
		"@abstract":              "open to everybody",
		strings.Repeat("x", 108): "Linux allows 107",
	} {
		if _, err := Listen(path, nil); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if text, _ := os.ReadFile("link"); string(text) != "precious" {
		t.Errorf("the file now holds %q", text)
	}
	mustAnswer(t, "live")
}

func TestCloseSparesASuccessor(t *testing.T) {
	t.Chdir(t.TempDir())
	first := mustListen(t, "sock")
	if err := os.Remove("sock"); err != nil {
		t.Fatal(err)
	}
	mustListen(t, "sock")
	if err := first.Close(); err != nil {
		t.Error(err)
	}
	mustAnswer(t, "sock")
}

func mustAnswer(t *testing.T, path string) {
	t.Helper()
	conn, err := net.Dial("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestClosedServerDoesNotMakeItsSocketAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	s := mustListen(t, "sock")
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s.Use(Backend{})
	if _, err := os.Lstat("sock"); !os.IsNotExist(err) {
		t.Errorf("after Close and Use: %v", err)
	}
}
