package rig

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/logtest"
)

// A Process is a program that ends with the test, if not before.
type Process struct {
	t      testing.TB
	name   string
	cmd    *exec.Cmd
	output logtest.Buffer
	done   chan struct{}
}

func start(t testing.TB, name string, environment []string, command ...string) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: exec.Command(command[0], command[1:]...), done: make(chan struct{})}
	p.cmd.Stdout = &p.output
	p.cmd.Stderr = &p.output
	p.cmd.WaitDelay = time.Second
	p.cmd.Env = append(os.Environ(), environment...)
	Must(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // Process.Wait reports the status
	}()
	t.Cleanup(p.Kill)
	return p
}

func (p *Process) showOnFailure() *Process {
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Logf("%s printed:\n%s", p.name, tail(p.Output()))
		}
	})
	return p
}

// Output returns all that the program has printed so far.
func (p *Process) Output() string { return p.output.String() }

// AwaitOutput waits until the program has printed text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if !strings.Contains(p.Output(), text) {
			return fmt.Errorf("%s has not printed %q", p.name, text)
		}
		return nil
	})
}

// Wait waits for the program to end by itself, and returns its exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	return p.WaitFor(patience)
}

// WaitFor waits as Wait does, for as long as limit.
func (p *Process) WaitFor(limit time.Duration) int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Fatalf("%s still runs after %v:\n%s", p.name, limit, tail(p.Output()))
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Succeed waits for the program to exit with status 0, and returns its output.
func (p *Process) Succeed() string {
	p.t.Helper()
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s: exit status %d:\n%s", p.name, status, tail(p.Output()))
	}
	return p.Output()
}

// Signal sends the program a signal.
func (p *Process) Signal(signal os.Signal) { Must(p.t, p.cmd.Process.Signal(signal)) }

// Stop asks the program to end, and requires that it does so cleanly.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Succeed()
}

// Kill ends the program with SIGKILL.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// tail returns the last lines of a text.
func tail(text string) string {
	const shown = 40
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-shown):], "\n")
}
