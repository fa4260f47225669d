//go:build compat

package compat

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// A version is a folder whose bin/ holds its programs.
type version string

// The release's folder holds its source too.
var release, today version

func (v version) program(name string) string { return filepath.Join(string(v), "bin", name) }

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "ibarp")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	today = version(folder)
	release = version(prepare("./release"))
	prepare("go", "build", "-ldflags", "-s -w", "-o", filepath.Join(folder, "bin")+"/", "../../cmd/...")
	m.Run()
}

func prepare(command ...string) string {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		log.Fatalf("%s: %v", command, err)
	}
	return string(bytes.TrimSpace(output))
}

func releaseFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(string(release), path))
	check(t, err)
	return string(text)
}

// A process is a program that ends with the test, if not before.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output logtest.Buffer
	ended  chan struct{}
}

func start(t *testing.T, folder, program string, arguments ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), program, arguments...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = folder, &p.output, &p.output
	check(t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // wait gives the status
	}()
	t.Cleanup(func() {
		<-p.ended
		if t.Failed() {
			t.Logf("%s printed:\n%s", p.cmd, &p.output)
		}
	})
	return p
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%s still runs", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) interrupt() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGINT))
	if status := p.wait(); status != 0 {
		p.t.Errorf("%s: exit status %d", p.cmd, status)
	}
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if p.output.Count(text) == 0 {
			return fmt.Errorf("%s has not printed %q", p.cmd, text)
		}
		return nil
	})
}

const patience = 20 * time.Second

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantKept requires that today's list has all of the release's, which must have this landmark.
func wantKept(t *testing.T, landmark string, released, current []string) {
	t.Helper()
	if !slices.Contains(released, landmark) {
		t.Fatalf("the release has no %q among %q", landmark, released)
	}
	lost := slices.DeleteFunc(slices.Clone(released), func(item string) bool { return slices.Contains(current, item) })
	if len(lost) > 0 {
		slices.Sort(lost)
		t.Errorf("only the release has:\n%s", strings.Join(slices.Compact(lost), "\n"))
	}
}
