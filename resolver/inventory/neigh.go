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
	file    *file
	fields  []string
	devices map[string]uint32
}

var (
	neighStates = []string{"permanent", "noarp", "reachable", "stale", "none", "delay", "probe", "proxy"}
	// otherLink matches the addresses of Ethernet and of tunnels, which are shown as IPs.
	otherLink = regexp.MustCompile(`^([0-9a-f]{2}(:[0-9a-f]{2}){0,7}|[0-9a-f]{2}(:[0-9a-f]{2}){15}|[0-9.]+|[0-9a-f:.]*::[0-9a-f:.]*|[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7})$`)
	// childName matches the name of a partition's interface. NetworkManager leaves the membership bit out.
	childName = regexp.MustCompile(`\.(?:0x)?([0-9a-f]{4})(?:@.*)?$`)
)

func newNeighParser(f *file) parser {
	f.ports = make([]portLine, 0, f.lines)
	return &neighParser{file: f, devices: map[string]uint32{}}
}

func (p *neighParser) parseLine(number int, line string) error {
	p.fields = fields(p.fields, strings.ToLower(line))
	ip, err := parseIP(p.fields[0])
	if err != nil {
		return err
	}
	lladdr := p.after("lladdr")
	switch {
	case slices.Contains(p.fields, "failed") || slices.Contains(p.fields, "incomplete"):
		return nil
	case lladdr == "" && (p.after("dev") == "" || !slices.ContainsFunc(p.fields, isNeighState)):
		return errors.New("no link address and no state") // and so "10.0.0.5 proxy" is a hosts line
	case lladdr == "" || isNeighState(lladdr):
		return nil
	}
	addr, err := hw.ParseAddr(lladdr)
	switch {
	case err != nil && otherLink.MatchString(lladdr):
		return nil
	case err != nil:
		return err
	case addr.IsMulticast():
		return nil
	case addr.GID.GUID() == 0:
		return fmt.Errorf("hardware address %s has no port GUID", addr)
	}

	device := p.after("dev")
	if p.devices[device] == 0 {
		p.devices[device] = uint32(len(p.devices) + 1)
	}
	port := portLine{number: int32(number), gid: addr.GID, qpn: addr.QPN, device: p.devices[device], observed: true}
	if isPeerIP(ip) {
		port.ip = ip
	}
	if m := childName.FindStringSubmatch(device); m != nil && m[1] != "0000" && m[1] != "8000" {
		pkey, _ := hw.ParsePKey(m[1]) // four hex digits always parse
		port.pkey = pkey.Partition()
	}
	p.file.ports = append(p.file.ports, port)
	return nil
}

// after returns the field that follows a keyword, or "".
func (p *neighParser) after(keyword string) string {
	if i := slices.Index(p.fields, keyword); i >= 0 && i+1 < len(p.fields) {
		return p.fields[i+1]
	}
	return ""
}

func isNeighState(field string) bool { return slices.Contains(neighStates, field) }
