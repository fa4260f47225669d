package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A knob is a value of an IPv4 sysctl that copies need. It is set through netlink, by its
// number in linux/ip.h, since units and containers have /proc/sys read-only.
type knob struct {
	key    string
	number uint16
	value  uint8
}

var (
	// Without it, a dead port's route stays in front of the copy's.
	skipDeadRoutes = knob{"ignore_routes_with_linkdown", 29, 1}
	// Without it, a copy takes along any address that was added after it in its prefix.
	keepSecondaries = knob{"promote_secondaries", 20, 1}
	// A strict filter drops what comes to a copy while the route back is by another port.
	filterLoosely = knob{"rp_filter", 8, loosePath}
)

type knobOf struct {
	knob
	id   hw.InterfaceID
	name string
}

// A tuner sets knobs for as long as they are needed.
type tuner struct {
	tree   tree
	before map[knobOf]uint8
}

func (t *tuner) needed(interfaces []hw.Interface, copies []hw.Copy) (knobs []knobOf) {
	for _, cp := range copies {
		at := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.ID == cp.On })
		if at < 0 || !cp.Prefix.Addr().Is4() {
			continue
		}
		holder := &interfaces[at]
		knobs = append(knobs, knobOf{keepSecondaries, holder.ID, holder.Name})
		for _, other := range interfaces {
			switch {
			case other.ID == holder.ID || !routes(&other, cp.Prefix, copies):
			case !other.Carrier:
				knobs = append(knobs, knobOf{skipDeadRoutes, other.ID, other.Name})
			case t.isStrict(holder):
				knobs = append(knobs, knobOf{filterLoosely, holder.ID, holder.Name})
			}
		}
	}
	return knobs
}

// routes reports whether an interface has, or is to have, a route into a subnet.
func routes(i *hw.Interface, subnet netip.Prefix, copies []hw.Copy) bool {
	return slices.ContainsFunc(i.Prefixes, subnet.Overlaps) ||
		slices.ContainsFunc(copies, func(cp hw.Copy) bool { return cp.On == i.ID && cp.Prefix.Overlaps(subnet) })
}

func (t *tuner) isStrict(i *hw.Interface) bool {
	_, loosened := t.before[knobOf{filterLoosely, i.ID, i.Name}]
	return loosened || t.tree.setting(i.Name, filterLoosely.key) == strictPath
}

func (t *tuner) set(conn *netlink.Conn, knobs []knobOf) (err error) {
	for _, k := range knobs {
		if old, _ := number[uint8](t.tree, ipv4Dir, k.name, k.key); old != k.value {
			t.before[k] = old
			err = errors.Join(err, k.write(conn, k.value))
		}
	}
	return err
}

// restore leaves alone what the administrator has changed since.
func (t *tuner) restore(conn *netlink.Conn, except []knobOf) (err error) {
	for k, old := range t.before {
		if slices.Contains(except, k) {
			continue
		}
		delete(t.before, k)
		if now, _ := number[uint8](t.tree, ipv4Dir, k.name, k.key); now == k.value {
			err = errors.Join(err, k.write(conn, old))
		}
	}
	return err
}

func (k knobOf) write(conn *netlink.Conn, value uint8) error {
	attrs := netlink.NewAttributeEncoder()
	attrs.Nested(unix.IFLA_AF_SPEC, func(families *netlink.AttributeEncoder) error {
		families.Nested(unix.AF_INET, func(inet *netlink.AttributeEncoder) error {
			inet.Nested(unix.IFLA_INET_CONF, func(conf *netlink.AttributeEncoder) error {
				conf.Uint32(k.number, uint32(value))
				return nil
			})
			return nil
		})
		return nil
	})
	if err := change(conn, unix.RTM_SETLINK, 0, native(unix.IfInfomsg{Index: int32(k.id)}), attrs); err != nil {
		return fmt.Errorf("setting %s on %s: %w", k.key, k.name, err)
	}
	return nil
}
