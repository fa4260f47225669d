package cli

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/nss"
	"github.com/ibarp/coredns-ibarp/test/controltest"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// writeSwitch writes an nsswitch.conf without the module in a new subfolder, and returns its path.
func writeSwitch(t *testing.T, subfolder string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), subfolder, "nsswitch.conf")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("hosts: files dns\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNSSEnableAndDisable(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	path := writeSwitch(t, "etc")
	file := " --file " + path
	c.expect("nss enable"+file, exitOK, `^enabled the module: \S+ now has "hosts: files ibarp dns"$`)
	c.expect("nss enable"+file, exitOK, "^the module is already enabled")
	got := decode[nss.Result](c, "nss disable"+file, exitOK)
	if !got.Changed || got.Enabled || got.Hosts != "files dns" {
		t.Errorf("got %+v", got)
	}
	c.expect("nss disable"+file, exitOK, "^the module is already disabled")

	c.expect("nss enable"+file+".absent", exitUsage, "cannot read .*: no such file")
	c.expect("nss", exitUsage, "give enable or disable")
	c.expect("nss enabel", exitUsage, "enabel")
}

func TestNSSUnderAuthselect(t *testing.T) {
	c := newTool(t, controltest.SocketPath(t))
	c.Machine.Root = fstest.MapFS{"etc/authselect/user-nsswitch.conf": {}}
	link := filepath.Join(t.TempDir(), "nsswitch.conf")
	if err := os.Symlink(writeSwitch(t, "authselect"), link); err != nil {
		t.Fatal(err)
	}
	c.expect("nss enable --file "+link, exitFinding, "authselect generates", "^authselect apply-changes$")
	got := decode[nss.Result](c, "nss enable --file "+link, exitFinding)
	if got.Changed || got.Enabled || len(got.Steps) != 2 {
		t.Errorf("got %+v", got)
	}
}

// useModule gives the tool a host whose programs use the NSS module, with this nss.conf.
func (c *tool) useModule(settings string) {
	root := fstest.MapFS{
		"etc/nsswitch.conf":  {Data: []byte("hosts: files ibarp dns\n")},
		"etc/ibarp/nss.conf": {Data: []byte(settings)},
	}
	c.Machine.Root = root
	c.HostResolver = func() (ask.Server, error) { return resolverOf(root) }
}

func TestWithoutTheControlSocketItFollowsTheModule(t *testing.T) {
	server := plugintest.Start(t, "rail.test", "simulate 4", "paths off")
	c := newTool(t, controltest.SocketPath(t))

	c.useModule("zone ib1.via.rail.test rail.test\nserver " + server.DNS)
	c.expect("lookup node02", exitOK, "^node02 GUID", " ib0 aware$")

	// A wrong line turns the module off.
	c.useModule("zone rail.test\nserver " + server.DNS + "\nreverse maybe")
	c.expect("lookup node02.rail.test", exitNoServer, "nss.conf, line 3: reverse takes yes or no")

	c.useModule("")
	if got, err := c.HostResolver(); got != nss.SocketPath {
		t.Errorf("by default it would ask %q, %v", got, err)
	}
}
