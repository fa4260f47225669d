package hw

// A NodeType is the kind of device that a port belongs to, numbered as in NodeInfo.
type NodeType uint8

// The type is NodeUnknown when the SA withholds NodeRecords.
const (
	NodeUnknown NodeType = iota
	NodeAdapter
	NodeSwitch
	NodeRouter
)

func (t NodeType) String() string {
	switch t {
	case NodeAdapter:
		return "adapter"
	case NodeSwitch:
		return "switch"
	case NodeRouter:
		return "router"
	default:
		return "unknown"
	}
}

// A NodeRecord is what the SA knows of one port.
//
// An SA that withholds NodeRecords still tells which port has a LID. The record
// then has only the GUID and the LID that was asked for, and Type is NodeUnknown.
type NodeRecord struct {
	// GUID is the port's, not the device's.
	GUID GUID
	// LID is the port's base LID.
	LID LID
	// Number is the port's number on its device.
	Number uint8
	Type   NodeType
	// Description is whatever bytes the device was given. An adapter often has "HOST DEVICE".
	Description string
}
