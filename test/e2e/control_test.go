package e2e

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/ibarp/coredns-ibarp/resolver/client"
)

// A controlledServer has a control socket in a folder of its own. A client has published the service "before" there.
type controlledServer struct {
	*server
	socket, corefile string
}

func startControlled(t *testing.T) controlledServer {
	c := controlledServer{socket: filepath.Join("run", socketPath(t))}
	c.corefile = simulation("control " + c.socket)
	c.server = start(t, c.corefile)
	c.publish("before")
	return c
}

func (c controlledServer) publish(name string) {
	c.t.Helper()
	app := client.Client{Socket: c.socket}
	publication, err := app.Publish(c.t.Context(), client.Offer{Name: name, Port: 7471})
	check(c.t, err)
	c.t.Cleanup(func() { _ = publication.Close() })
}

func (c controlledServer) wantServices(names ...string) {
	c.t.Helper()
	for _, name := range names {
		if m := c.ask("SRV _" + name + "._rdma.node01"); len(m.Answer) == 0 {
			c.t.Errorf("the service %s is not served: %v", name, m)
		}
	}
}

func listenUnix(t *testing.T, path string) *net.UnixListener {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestReloadMakesALostControlSocketAgain(t *testing.T) {
	for name, lose := range map[string]func(t *testing.T, socket string){
		"deleted":        func(t *testing.T, socket string) { check(t, os.Remove(socket)) },
		"folder deleted": func(t *testing.T, socket string) { check(t, os.RemoveAll(filepath.Dir(socket))) },
		"moved":          func(t *testing.T, socket string) { check(t, os.Rename(socket, "elsewhere")) },
		"replaced by a dead server's": func(t *testing.T, socket string) {
			check(t, os.Remove(socket))
			dead := listenUnix(t, socket)
			dead.SetUnlinkOnClose(false)
			check(t, dead.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startControlled(t)
			lose(t, c.socket)
			check(t, c.reload(c.corefile))
			c.publish("after")
			c.wantServices("before", "after")

			c.stop()
			if _, err := os.Lstat(c.socket); !os.IsNotExist(err) {
				t.Errorf("the new socket outlives the server: %v", err)
			}
		})
	}
}

func TestReloadSparesWhatHasTakenTheControlSocketsPlace(t *testing.T) {
	for warning, replace := range map[string]func(t *testing.T, socket string){
		"not a socket":                func(t *testing.T, socket string) { check(t, os.WriteFile(socket, nil, 0o600)) },
		"another server is listening": func(t *testing.T, socket string) { listenUnix(t, socket) },
	} {
		t.Run(warning, func(t *testing.T) {
			c := startControlled(t)
			check(t, os.Remove(c.socket))
			replace(t, c.socket)
			before, err := os.Lstat(c.socket)
			check(t, err)

			check(t, c.reload(c.corefile))
			wantContains(t, logged.Take(), "[WARNING] plugin/ibarp: ", c.socket, warning)
			after, err := os.Lstat(c.socket)
			check(t, err)
			if !os.SameFile(after, before) || after.Mode() != before.Mode() {
				t.Error("the other file was not left alone")
			}

			check(t, os.Remove(c.socket))
			check(t, c.reload(c.corefile))
			c.publish("after")
			c.wantServices("before", "after")
		})
	}
}
