package hw

import "context"

// A Directory is a Host that can also ask the SA whose a LID is.
type Directory interface {
	// QueryLID is like QueryPath. ErrNoPath means that no port on that subnet has the LID.
	QueryLID(ctx context.Context, from PortID, lid LID) (NodeRecord, error)
}

// A NodeRecord is what the SA knows of one port.
type NodeRecord struct {
	GUID GUID
	// LID is the port's first.
	LID    LID
	Number uint8
	// Description is whatever bytes the adapter was given, often "HOST DEVICE".
	Description string
}
