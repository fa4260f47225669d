package api

import (
	"errors"
	"fmt"
)

// A Code sorts failures by what the caller can do about them.
type Code string

const (
	// BadRequest means that the request will fail again unless it, or the server's Corefile, changes.
	BadRequest Code = "bad_request"
	// NotFound means that the target is not in the cache.
	NotFound Code = "not_found"
	// TryAgain means that the trouble may be temporary.
	TryAgain Code = "try_again"
	// NoServer means that the client found no server. A server never sends it.
	NoServer Code = "no_server"
)

// An Error is a request's failure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// UnservedZone is set if the request's target is in a zone that the server does not have.
	UnservedZone string `json:"unserved_zone,omitempty"`
	// NoInterface is set if a service is refused while the server lacks its interface.
	NoInterface bool `json:"no_interface,omitempty"`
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
