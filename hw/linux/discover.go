package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Interfaces lists the IPoIB interfaces of this network namespace. It needs no
// privileges. An interface whose port cannot be read is listed as down.
func Interfaces() ([]hw.Interface, error) {
	devs, err := dumpNetdevs()
	if err != nil {
		return nil, err
	}
	interfaces, _ := describe(machineTree(), devs, nil)
	return interfaces, nil
}

// Ports lists the InfiniBand ports, with or without an interface. It needs no
// privileges. The error names the ports that it had to leave out.
func Ports() ([]hw.Port, error) { return machineTree().ports() }

func (t tree) ports() ([]hw.Port, error) {
	var ports []hw.Port
	var errs []error
	for _, id := range t.portIDs() {
		if port, err := t.port(id); err != nil {
			errs = append(errs, err)
		} else {
			ports = append(ports, port)
		}
	}
	return ports, errors.Join(errs...)
}

// patterns choose interfaces by name. None chooses them all.
type patterns []string

func newPatterns(list []string) (patterns, error) {
	for _, pattern := range list {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("interface pattern %q: %w", pattern, err)
		}
	}
	return slices.Clone(list), nil
}

func (p patterns) match(name string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// choose returns the interfaces to serve, in order.
func (p patterns) choose(devs []netdev) []netdev {
	chosen := slices.DeleteFunc(foldBonds(devs), func(dev netdev) bool { return !p.match(dev.name) })
	slices.SortFunc(chosen, func(a, b netdev) int { return int(a.id - b.id) })
	return chosen
}

// describe joins the chosen interfaces with their ports, and waits for those to be read.
// One whose port cannot be is described as down, and has an entry in troubles.
func describe(t tree, devs []netdev, chosen patterns) (interfaces []hw.Interface, troubles map[hw.InterfaceID]error) {
	troubles = make(map[hw.InterfaceID]error)
	// Each port is read once, so that its interfaces agree about it.
	readings := make(map[hw.GUID]portReading)
	for _, dev := range chosen.choose(devs) {
		guid := dev.addr.GID.GUID()
		reading, ok := readings[guid]
		if !ok {
			reading.port, reading.err = t.portWith(guid)
			readings[guid] = reading
		}
		if reading.err != nil {
			troubles[dev.id] = reading.err
		}
		interfaces = append(interfaces, t.interfaceOn(dev, reading.port))
	}
	return interfaces, troubles
}

func (t tree) interfaceOn(dev netdev, port hw.Port) hw.Interface {
	var copies []netip.Addr
	for _, prefix := range dev.copies {
		copies = append(copies, prefix.Addr())
	}
	return hw.Interface{
		ID:                 dev.id,
		Name:               dev.name,
		Addr:               dev.addr,
		Broadcast:          dev.broadcast,
		PKey:               hw.PKey(binary.BigEndian.Uint16(dev.broadcast.GID[4:])),
		Port:               port,
		Prefixes:           slices.Concat(dev.prefixes, dev.copies),
		Carrier:            dev.carrier,
		Disabled:           dev.disabled,
		Child:              dev.child,
		AnswersForSiblings: t.answersForSiblings(dev.name),
		Unanswered:         dev.unanswered,
		Copies:             copies,
	}
}

// foldBonds leaves out the members of bonds, and gives each bond the traits of
// its active member, whose address it has.
func foldBonds(devs []netdev) []netdev {
	var folded []netdev
	for _, dev := range devs {
		if slices.ContainsFunc(devs, func(bond netdev) bool { return bond.id == dev.master }) {
			continue
		}
		active := slices.IndexFunc(devs, func(member netdev) bool { return member.master == dev.id && member.addr.Same(dev.addr) })
		if active >= 0 {
			dev.broadcast, dev.child = devs[active].broadcast, devs[active].child
			dev.carrier = dev.carrier && devs[active].carrier
			dev.carrierChanges += devs[active].carrierChanges
		}
		folded = append(folded, dev)
	}
	return folded
}

func (t tree) portWith(guid hw.GUID) (hw.Port, error) {
	id, ok := t.findPort(t.portIDs(), guid)
	if !ok {
		return hw.Port{}, fmt.Errorf("no InfiniBand port under /%s has GUID %v", devicesDir, guid)
	}
	return t.port(id)
}
