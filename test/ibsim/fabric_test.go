package ibsim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	hostsPerLeaf = 32
	spines       = 4
	firstGUID    = 0x0002c90300100000
)

func nodeName(n int) string { return fmt.Sprintf("node%04d", n) }

func nodeGUID(n int) hw.GUID { return hw.GUID(firstGUID + 2*n) }

func portGID(n int) hw.GID { return hw.NewGID(hw.DefaultPrefix, nodeGUID(n)+1) }

// fatTree describes hosts on two levels of switches, in ibsim's format.
func fatTree(hosts int) string {
	var b strings.Builder
	leaves := (hosts + hostsPerLeaf - 1) / hostsPerLeaf
	link := func(port int, to string, toPort int) { fmt.Fprintf(&b, "[%d] %q[%d]\n", port, to, toPort) }
	for spine := range spines {
		fmt.Fprintf(&b, "\nSwitch %d \"spine%d\"\n", leaves, spine)
		for leaf := range leaves {
			link(leaf+1, fmt.Sprint("leaf", leaf), hostsPerLeaf+spine+1)
		}
	}
	for leaf := range leaves {
		fmt.Fprintf(&b, "\nSwitch %d \"leaf%d\"\n", hostsPerLeaf+spines, leaf)
		for n := leaf * hostsPerLeaf; n < min(hosts, (leaf+1)*hostsPerLeaf); n++ {
			link(n%hostsPerLeaf+1, nodeName(n), 1)
		}
		for spine := range spines {
			link(hostsPerLeaf+spine+1, fmt.Sprint("spine", spine), leaf+1)
		}
	}
	for n := range hosts {
		fmt.Fprintf(&b, "\ncaguid=0x%v\nHca 1 %q\n", nodeGUID(n), nodeName(n))
		link(1, fmt.Sprint("leaf", n/hostsPerLeaf), n%hostsPerLeaf+1)
	}
	return b.String()
}

// startFabric starts ibsim, and OpenSM on the first host. It returns the name of ibsim's sockets.
func startFabric(b *testing.B, hosts int) string {
	preload, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if len(preload) == 0 {
		b.Skip("libumad2sim.so is missing: install ibsim-utils")
	}
	ibsim, opensm := program(b, "ibsim"), program(b, "opensm")
	dir := b.TempDir()
	name := fmt.Sprint("ibarp", os.Getpid())
	must(b, os.WriteFile(filepath.Join(dir, "topology"), []byte(fatTree(hosts)), 0o644))

	start(b, dir, []string{"IBSIM_SOCKNAME=" + name}, ibsim, "-N", "10000", "-S", "512", "-P", "60000", "-s", "topology")
	awaitText(b, "/proc/net/unix", "@"+name+":out9")
	start(b, dir, []string{
		"IBSIM_SOCKNAME=" + name,
		"SIM_HOST=" + nodeName(0),
		"OSM_CACHE_DIR=" + dir,
		"OSM_TMP_DIR=" + dir,
		"LD_PRELOAD=" + preload[0],
	}, opensm, "-F", os.DevNull, "-f", filepath.Join(dir, "log"), "-d2", "--dump_files_dir", dir)
	awaitText(b, filepath.Join(dir, "log"), "SUBNET UP")
	return name
}

func program(b *testing.B, name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	b.Skipf("%s is missing: install ibsim-utils and opensm", name)
	return ""
}

func start(b *testing.B, dir string, env []string, command ...string) {
	var output strings.Builder
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = env // nothing is inherited, as some variables would make these programs use the network
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	_, err := cmd.StdinPipe() // ibsim's console, which must stay open
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Wait() // it has been killed
		if b.Failed() {
			text := output.String()
			b.Logf("%s ended with:\n%s", command[0], text[max(0, len(text)-2000):])
		}
	})
}

func awaitText(b *testing.B, file, text string) {
	deadline := time.Now().Add(2 * time.Minute)
	for time.Now().Before(deadline) {
		content, _ := os.ReadFile(file) // it may not exist yet
		if strings.Contains(string(content), text) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	b.Fatalf("%s never came to hold %q", file, text)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
