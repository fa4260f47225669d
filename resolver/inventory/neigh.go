package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A neighParser reads the output of ip neigh, which lacks "dev" if it was asked for one device:
//
//	10.0.0.2 dev ib0 lladdr 80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:08:a2:5b STALE
//	10.0.0.9 dev ib0 FAILED
type neighParser struct {
	file   *file
	fields []string
	// devices numbers the local devices, from 1.
	devices map[string]uint32
}

var (
	neighStates = []string{"permanent", "noarp", "reachable", "stale", "none", "delay", "probe", "proxy"}
	// otherLinkAddress matches the link addresses of devices other than IPoIB.
	otherLinkAddress = regexp.MustCompile(`^(` +
		`[0-9a-f]{2}(:[0-9a-f]{2}){0,7}` + // Ethernet, and others of up to 8 bytes
		`|[0-9a-f]{2}(:[0-9a-f]{2}){15}` + // those of 16 bytes
		`|[0-9.]+` + // an IPv4 tunnel
		`|[0-9a-f:.]*::[0-9a-f:.]*|[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}` + // an IPv6 tunnel
		`)$`)
	// childName matches the name of a partition's interface. NetworkManager leaves the membership bit out.
	childName = regexp.MustCompile(`\.(?:0x)?([0-9a-f]{4})(?:@.*)?$`)
)

func newNeighParser(f *file, text string) parser {
	f.ports = make([]portLine, 0, roomForLines(text))
	return &neighParser{file: f, devices: map[string]uint32{}}
}

func (p *neighParser) parseLine(number int, line string) error {
	p.fields = fields(p.fields, strings.ToLower(line))
	ip, err := parseIP(p.fields[0])
	if err != nil {
		return err
	}
	addr, isIPoIB, err := p.linkAddress()
	if !isIPoIB {
		return err
	}

	device := p.after("dev")
	if p.devices[device] == 0 {
		p.devices[device] = uint32(len(p.devices) + 1)
	}
	port := portLine{
		number:    int32(number),
		gid:       addr.GID,
		qpn:       addr.QPN,
		pkey:      partitionOfDevice(device),
		device:    p.devices[device],
		fromNeigh: true,
	}
	if isPeerIP(ip) {
		port.ip = ip
	}
	p.file.ports = append(p.file.ports, port)
	return nil
}

// linkAddress returns the line's link address, if it is that of an IPoIB interface. A line with
// no address, or with that of another kind of link or of a multicast group, is not an error.
func (p *neighParser) linkAddress() (addr hw.Addr, isIPoIB bool, err error) {
	if slices.Contains(p.fields, "failed") || slices.Contains(p.fields, "incomplete") {
		return hw.Addr{}, false, nil
	}
	text := p.after("lladdr")
	hasDeviceAndState := p.after("dev") != "" && slices.ContainsFunc(p.fields, isNeighState)
	if text == "" && !hasDeviceAndState {
		// This keeps "10.0.0.5 proxy" for the hosts format.
		return hw.Addr{}, false, errors.New("no link address and no state")
	}
	if text == "" || isNeighState(text) {
		return hw.Addr{}, false, nil
	}

	addr, err = hw.ParseAddr(text)
	switch {
	case err != nil && otherLinkAddress.MatchString(text):
		return hw.Addr{}, false, nil
	case err != nil:
		return hw.Addr{}, false, err
	case addr.IsMulticast():
		return hw.Addr{}, false, nil
	case addr.GID.GUID() == 0:
		return hw.Addr{}, false, fmt.Errorf("hardware address %s has no port GUID", addr)
	}
	return addr, true, nil
}

// partitionOfDevice returns the P_Key in a name such as ib0.8001, or zero.
func partitionOfDevice(device string) hw.PKey {
	match := childName.FindStringSubmatch(device)
	if match == nil || match[1] == "0000" || match[1] == "8000" {
		return 0
	}
	pkey, _ := hw.ParsePKey(match[1]) // Four hex digits always parse.
	return pkey.Partition()
}

func (p *neighParser) finish() {
	p.file.isCommandOutput = true
	if len(p.file.ports) == 0 {
		p.file.noFabric = errors.New("no InfiniBand neighbour, as when the link of the host that ran ip neigh is down")
	}
}

// after returns the field that follows a keyword, or "".
func (p *neighParser) after(keyword string) string {
	if i := slices.Index(p.fields, keyword); i >= 0 && i+1 < len(p.fields) {
		return p.fields[i+1]
	}
	return ""
}

func isNeighState(field string) bool { return slices.Contains(neighStates, field) }
