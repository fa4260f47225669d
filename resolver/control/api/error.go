package api

import (
	"errors"
	"fmt"
)

// A Code sorts failures by what the caller can do about them.
type Code string

const (
	// BadRequest will fail again unless the request, or the server's Corefile, changes.
	BadRequest Code = "bad_request"
	// NotFound means that the target is not in the cache.
	NotFound Code = "not_found"
	// TryAgain is trouble that may pass.
	TryAgain Code = "try_again"
	// NoServer is never sent: it is the client's finding that nobody is listening.
	NoServer Code = "no_server"
)

// An Error is a request's failure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// CodeOf returns the code of the *Error within err, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
