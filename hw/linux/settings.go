package linux

import (
	"fmt"
	"path"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file reads and writes the sysctls of single interfaces that ibarp changes. They are
// set through netlink, because systemd units and containers have /proc/sys read-only.

// These are the IPv4 sysctls that copies need.
const (
	// Without ignoreDeadRoutes, a dead port's route stays in front of the copy's.
	ignoreDeadRoutes = "ignore_routes_with_linkdown"
	// Without promoteSecondaries, removing a copy removes any address that was added after it in its prefix.
	promoteSecondaries = "promote_secondaries"
	// A strict rpFilter drops what comes to a copy while the route back is by another port.
	rpFilter = "rp_filter"
)

// With these sysctls, the kernel asks user space for a neighbour's address before it broadcasts.
const (
	appSolicitIPv4 = "app_solicit_ipv4"
	appSolicitIPv6 = "app_solicit_ipv6"
)

// A sysctl says where one is read, and how it is written. Each interface has a folder of its own under dir.
type sysctl struct {
	dir, file string
	write     func(*netlink.Conn, setting) error
}

// sysctls has those that ibarp changes, by their names in the state folder. The numbers are from linux/ip.h.
var sysctls = map[string]sysctl{
	ignoreDeadRoutes:   {ipv4Dir, ignoreDeadRoutes, ipv4ConfWriter(29)},
	promoteSecondaries: {ipv4Dir, promoteSecondaries, ipv4ConfWriter(20)},
	rpFilter:           {ipv4Dir, rpFilter, ipv4ConfWriter(8)},
	appSolicitIPv4:     {"proc/sys/net/ipv4/neigh", "app_solicit", appSolicitWriter(unix.AF_INET, "arp_cache")},
	appSolicitIPv6:     {"proc/sys/net/ipv6/neigh", "app_solicit", appSolicitWriter(unix.AF_INET6, "ndisc_cache")},
}

// A setting is a value for one sysctl of one interface.
type setting struct {
	Interface string         `json:"interface"`
	Index     hw.InterfaceID `json:"index"`
	Sysctl    string         `json:"sysctl"`
	Value     uint8          `json:"value"`
}

func settingOn(i *hw.Interface, sysctl string, value uint8) setting {
	return setting{Interface: i.Name, Index: i.ID, Sysctl: sysctl, Value: value}
}

func (s setting) path() string {
	return path.Join(sysctls[s.Sysctl].dir, s.Interface, sysctls[s.Sysctl].file)
}

func writeSetting(conn *netlink.Conn, s setting) error {
	if err := sysctls[s.Sysctl].write(conn, s); err != nil {
		return fmt.Errorf("setting /%s to %d: %w", s.path(), s.Value, err)
	}
	return nil
}

func ipv4ConfWriter(number uint16) func(*netlink.Conn, setting) error {
	return func(conn *netlink.Conn, s setting) error {
		attrs := netlink.NewAttributeEncoder()
		attrs.Nested(unix.IFLA_AF_SPEC, func(families *netlink.AttributeEncoder) error {
			families.Nested(unix.AF_INET, func(inet *netlink.AttributeEncoder) error {
				inet.Nested(unix.IFLA_INET_CONF, func(conf *netlink.AttributeEncoder) error {
					conf.Uint32(number, uint32(s.Value))
					return nil
				})
				return nil
			})
			return nil
		})
		header := encodeStruct(unix.IfInfomsg{Index: int32(s.Index)})
		return requestChange(conn, unix.RTM_SETLINK, 0, header, attrs)
	}
}

func appSolicitWriter(family uint8, table string) func(*netlink.Conn, setting) error {
	// These are NDTA_NAME, NDTA_PARMS, NDTPA_IFINDEX and NDTPA_APP_PROBES in linux/neighbour.h.
	const attrName, attrParameters, attrIndex, attrAppProbes = 1, 6, 1, 9
	return func(conn *netlink.Conn, s setting) error {
		attrs := netlink.NewAttributeEncoder()
		attrs.String(attrName, table)
		attrs.Nested(attrParameters, func(parameters *netlink.AttributeEncoder) error {
			parameters.Uint32(attrIndex, uint32(s.Index))
			parameters.Uint32(attrAppProbes, uint32(s.Value))
			return nil
		})
		header := []byte{family, 0, 0, 0} // This is struct ndtmsg.
		return requestChange(conn, unix.RTM_SETNEIGHTBL, 0, header, attrs)
	}
}
