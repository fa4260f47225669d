package hw

// A NodeRecord is what the SA knows of one port.
type NodeRecord struct {
	GUID GUID
	// LID is the port's first.
	LID    LID
	Number uint8
	// Description is whatever bytes the adapter was given, often "HOST DEVICE".
	Description string
}
