package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// dialRoute opens an rtnetlink socket that receives the events of the given groups.
func dialRoute(groups uint32) (*netlink.Conn, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: groups})
	if err != nil {
		return nil, fmt.Errorf("opening rtnetlink: %w", err)
	}
	return conn, nil
}

// request sends one request, and returns the kernel's replies.
func request(conn *netlink.Conn, kind netlink.HeaderType, flags netlink.HeaderFlags, body []byte) ([]netlink.Message, error) {
	return conn.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: body})
}

// requestChange sends a request that is made of a header and attributes, and waits for the kernel to acknowledge it.
func requestChange(
	conn *netlink.Conn, kind netlink.HeaderType, flags netlink.HeaderFlags, header []byte, attrs *netlink.AttributeEncoder,
) error {
	encoded, err := attrs.Encode()
	if err != nil {
		return err
	}
	_, err = request(conn, kind, flags|netlink.Acknowledge, append(header, encoded...))
	return err
}

// dump lists one of the kernel's tables. It starts again if the table changes
// meanwhile, because the list could then lack an entry, which would look like a removal.
func dump(conn *netlink.Conn, kind netlink.HeaderType, headerLen int) ([]netlink.Message, error) {
	const attempts = 10
	isInterrupted := func(m netlink.Message) bool { return m.Header.Flags&netlink.DumpInterrupted != 0 }
	for range attempts {
		messages, err := request(conn, kind, netlink.Dump, make([]byte, headerLen))
		if err != nil || !slices.ContainsFunc(messages, isInterrupted) {
			return messages, err
		}
	}
	return nil, fmt.Errorf("the list changed during each of %d readings", attempts)
}

// A kernelStruct is one of the fixed-size structures in rtnetlink's messages.
type kernelStruct interface {
	unix.IfAddrmsg | unix.IfaCacheinfo | unix.IfInfomsg | unix.RtMsg | unix.NdMsg
}

func encodeStruct[T kernelStruct](value T) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, value) // This fails only for a type with no fixed size.
	return b
}

// decodeStruct reads the structure at the start of b. It returns the zero value if b is too short.
func decodeStruct[T kernelStruct](b []byte) T {
	var value T
	_, _ = binary.Decode(b, binary.NativeEndian, &value)
	return value
}

// parseAttributes returns the attributes in b, or none if they are malformed.
func parseAttributes(b []byte) []netlink.Attribute {
	attrs, _ := netlink.UnmarshalAttributes(b)
	return attrs
}

// ignoring returns nil in place of an error that is one of the harmless ones.
func ignoring(err error, harmless ...error) error {
	for _, target := range harmless {
		if errors.Is(err, target) {
			return nil
		}
	}
	return err
}
