package hw

import (
	"context"
	"errors"
)

// ErrTrapsTaken is wrapped by the error for a port whose reports go to another program. A port has only one such program.
var ErrTrapsTaken = errors.New("another program takes the SM's reports on this port")

// A Trap is the SM's report that a port has come into service, or has gone out of it.
type Trap struct {
	Port      GUID
	InService bool
}

// A TrapSource gives the SM's reports to a host's ports.
type TrapSource interface {
	// ListenForTraps passes each report that comes to a port to a function, which must be quick.
	// A report can come several times. The error wraps ErrTrapsTaken or ErrNoSAAccess.
	ListenForTraps(on PortID, report func(Trap)) (TrapListener, error)
}

// A TrapListener takes one port's reports. The SM sends them only while the port is subscribed.
type TrapListener interface {
	// Subscribe asks the SA for reports of all ports. A repeat is harmless, and an SM restart undoes it without a word.
	// The error wraps ErrSASilent, and also ErrSADeclined if the SA refuses.
	Subscribe(ctx context.Context) error
	// Unsubscribe ends the subscription, which would otherwise outlive the process.
	Unsubscribe(ctx context.Context) error
	// Close lets another program take the reports.
	Close()
}
