package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// Where several statuses apply, the highest is given.
type exitStatus int

const (
	exitOK exitStatus = iota
	exitFinding
	exitUsage
	exitNoServer
	exitTryAgain

	exitInterrupted exitStatus = 130 // as a shell has it
)

// A reportedError ends a command whose output has already said what is wrong.
type reportedError struct{ status exitStatus }

func (e reportedError) Error() string { return "exit status " + strconv.Itoa(int(e.status)) }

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
	switch code := api.CodeOf(err); {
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

// errorDocument gives an error's form in JSON.
func errorDocument(err error) *api.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return &api.Error{Code: api.TryAgain, Message: "interrupted"}
	}
	return &api.Error{Code: cmp.Or(api.CodeOf(err), api.BadRequest), Message: err.Error()}
}

// untilInterrupted is for the commands that only an interrupt is meant to end.
func untilInterrupted(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
