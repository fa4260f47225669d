package query

import (
	"errors"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Error is a reason for which a lookup has no answer.
type Error struct {
	// Label names the reason in the metrics.
	Label string
	// Absent is set if the error shows that what was asked for does not exist.
	// Any other error is this host's own trouble, and says nothing of the target.
	Absent bool

	cause error
}

func (e *Error) Error() string { return e.cause.Error() }

func (e *Error) Unwrap() error { return e.cause }

func absence(label string, cause error) *Error {
	return &Error{Label: label, Absent: true, cause: cause}
}

func trouble(label string, cause error) *Error { return &Error{Label: label, cause: cause} }

// These errors show that what was asked for does not exist.
var (
	ErrNotFound = absence("not_found", errors.New("nobody answered"))
	ErrOffLink  = absence("off_link", errors.New("no IPoIB interface is on that link"))
	ErrNoPath   = absence("no_path", hw.ErrNoPath)
	ErrPathsOff = absence("paths_off", errors.New("paths are off"))
)

// These errors are this host's own trouble.
var (
	ErrUpstream    = trouble("upstream", errors.New("upstream DNS failed"))
	ErrNoInterface = trouble("no_interface", errors.New("no IPoIB interface"))
	ErrStopped     = trouble("stopped", errors.New("the engine has stopped"))
	ErrLinkDown    = trouble("link_down", errors.New("the local link is down"))
	ErrRejoining   = trouble("rejoining", errors.New("ports may be out of their groups until the SM has taken them back"))
	ErrBusy        = trouble("busy", errors.New("too many lookups are waiting for the fabric"))
	ErrSASilent    = trouble("sa_silent", hw.ErrSASilent)
	ErrNoSAAccess  = trouble("no_sa_access", hw.ErrNoSAAccess)
	ErrCutShort    = trouble("other", errors.New("the lookup was cut short"))
)

// Troubles lists the errors that are this host's own trouble.
var Troubles = []*Error{
	ErrUpstream, ErrNoInterface, ErrStopped, ErrLinkDown, ErrRejoining, ErrBusy, ErrSASilent, ErrNoSAAccess, ErrCutShort,
}

// Classify returns the reason that an error stands for. The SA's errors come from
// package hw, and count as those here that wrap them. Any other error, such
// as a context's, counts as ErrCutShort.
func Classify(err error) *Error {
	if reason, ok := errors.AsType[*Error](err); ok {
		return reason
	}
	for _, reason := range []*Error{ErrNoPath, ErrSASilent, ErrNoSAAccess} {
		if errors.Is(err, reason.cause) {
			return reason
		}
	}
	return ErrCutShort
}

// IsAbsent reports whether an error shows that what was asked for does not exist.
func IsAbsent(err error) bool { return Classify(err).Absent }
