package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file runs the COMMAND of "publish".

// These are the statuses that a shell gives.
const (
	exitCannotRun   exitStatus = 126
	exitNoCommand   exitStatus = 127
	exitAfterSignal exitStatus = 128
)

var passedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// runChild runs a command to its end, passes signals on to it, and returns its status.
func (a *app) runChild(words []string) exitStatus {
	signals := make(chan os.Signal, len(passedSignals))
	for _, s := range passedSignals {
		// Under nohup, the command must inherit that the signal is ignored.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	child := exec.Command(words[0], words[1:]...) //nolint:gosec,noctx // The user names the command, and only a signal ends it.
	child.Stdin, child.Stdout, child.Stderr = a.Stdin, a.Stdout, a.Stderr
	// If this process is killed, the command must not live on unpublished. The kernel ties that signal to the thread.
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := child.Start(); err != nil {
		a.warn("%v", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitNoCommand
		}
		return exitCannotRun
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = child.Wait() // ProcessState has the status.
	}()
	for {
		select {
		case s := <-signals:
			if !isFromKeyboard(s) {
				_ = child.Process.Signal(s) // It may have just ended.
			}
		case <-ended:
			return statusOfChild(child.ProcessState)
		}
	}
}

// isFromKeyboard reports whether the terminal has sent a signal to the command too. Many servers stop
// gently at the first Ctrl-C and at once at the second, so the command must not get it twice.
func isFromKeyboard(s os.Signal) bool {
	if s != syscall.SIGINT && s != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}

func statusOfChild(state *os.ProcessState) exitStatus {
	status, _ := state.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return exitAfterSignal + exitStatus(status.Signal())
	}
	return exitStatus(state.ExitCode())
}
