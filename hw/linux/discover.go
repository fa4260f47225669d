package linux

import (
	"cmp"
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

// patterns choose interfaces by name. An empty list chooses them all.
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
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // newPatterns has refused any bad pattern.
		return matched
	}
	return len(p) == 0 || slices.ContainsFunc(p, matches)
}

// choose returns the interfaces to serve, in the order of their indexes.
func (p patterns) choose(devs []netdev) []netdev {
	chosen := slices.DeleteFunc(foldBonds(devs), func(dev netdev) bool { return !p.match(dev.name) })
	slices.SortFunc(chosen, func(a, b netdev) int { return cmp.Compare(a.id, b.id) })
	return chosen
}

// describe returns the chosen interfaces with their ports. Unlike a portWatch, it waits for the ports
// to be read. An interface whose port cannot be read is down, and has an entry in troubles.
func describe(t tree, devs []netdev, chosen patterns) (interfaces []hw.Interface, troubles map[hw.InterfaceID]error) {
	troubles = make(map[hw.InterfaceID]error)
	// Each port is read once, so that its interfaces agree about it.
	readings := make(map[hw.GUID]portReading)
	for _, dev := range chosen.choose(devs) {
		guid := dev.addr.GID.GUID()
		reading, ok := readings[guid]
		if !ok {
			reading.port, reading.err = t.portWithGUID(guid)
			readings[guid] = reading
		}
		if reading.err != nil {
			troubles[dev.id] = reading.err
		}
		interfaces = append(interfaces, t.interfaceOn(dev, reading.port))
	}
	return interfaces, troubles
}

// interfaceOn combines what rtnetlink says of an interface with its port and its sysctls.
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
		PKey:               partitionOf(dev.broadcast),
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

// partitionOf returns the P_Key that is part of a broadcast group's address (RFC 4391, section 4).
func partitionOf(broadcast hw.Addr) hw.PKey {
	return hw.PKey(binary.BigEndian.Uint16(broadcast.GID[4:]))
}

// foldBonds leaves out the members of bonds, and completes each bond from its active member.
// The active member is the one whose hardware address the bond has.
func foldBonds(devs []netdev) []netdev {
	var folded []netdev
	for _, dev := range devs {
		isMember := slices.ContainsFunc(devs, func(bond netdev) bool { return bond.id == dev.master })
		if isMember {
			continue
		}
		i := slices.IndexFunc(devs, func(member netdev) bool { return member.master == dev.id && member.addr.Same(dev.addr) })
		if i >= 0 {
			active := devs[i]
			dev.broadcast = active.broadcast
			dev.child = active.child
			dev.carrier = dev.carrier && active.carrier
			dev.carrierChanges += active.carrierChanges
		}
		folded = append(folded, dev)
	}
	return folded
}

// portWithGUID finds and reads the port that has a GUID.
func (t tree) portWithGUID(guid hw.GUID) (hw.Port, error) {
	id, ok := t.findPort(guid)
	if !ok {
		return hw.Port{}, fmt.Errorf("no InfiniBand port under /%s has GUID %v", devicesDir, guid)
	}
	return t.port(id)
}
