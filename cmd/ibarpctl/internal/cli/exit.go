package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An exitStatus is the status of the process. Where several apply, a command gives the highest.
type exitStatus int

const (
	exitOK exitStatus = iota
	// exitFinding says that the command has worked, and has found a fault, such as an unknown host or a dead port.
	exitFinding
	exitUsage
	exitNoServer
	exitTryAgain

	// exitInterrupted is the status that a shell gives after SIGINT.
	exitInterrupted exitStatus = 130
)

// A reportedError ends a command whose output has already said what is wrong.
type reportedError struct{ status exitStatus }

func (e reportedError) Error() string { return "exit status " + strconv.Itoa(int(e.status)) }

// err returns an error that ends the command with this status, and prints nothing more.
func (s exitStatus) err() error {
	if s == exitOK {
		return nil
	}
	return reportedError{s}
}

func statusOf(err error) exitStatus {
	if reported, ok := errors.AsType[reportedError](err); ok {
		return reported.status
	}
	code := api.CodeOf(err)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case code == api.NotFound:
		return exitFinding
	case code == api.NoServer:
		return exitNoServer
	case code == api.TryAgain:
		return exitTryAgain
	}
	return exitUsage
}

// errorAsJSON returns an error in the form that --json prints.
func errorAsJSON(err error) *api.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return &api.Error{Code: api.TryAgain, Message: "interrupted"}
	}
	return &api.Error{Code: cmp.Or(api.CodeOf(err), api.BadRequest), Message: err.Error()}
}

// ignoreInterrupt turns an interrupt into success, for the commands that run until they are interrupted.
func ignoreInterrupt(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
