package doctor

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// interfaceChecks are run on each interface, in this order.
var interfaceChecks = []struct {
	name string
	run  func(*Facts, *api.Interface) Finding
}{
	{"port", checkPort},
	{"umad", checkUmad},
	{"sm", checkSubnetManager},
	{"derive", checkDerive},
	{"arp_ignore", checkARPIgnore},
	{"extended-group", checkExtendedGroup},
}

const smFix = "start the subnet manager (systemctl start opensm on its host, or enable the switch's), and check with sminfo"

func awaitsSM(i *api.Interface) bool {
	return i.State == hw.PortInit.String() || i.State == hw.PortArmed.String()
}

func checkPort(_ *Facts, i *api.Interface) Finding {
	// A fault of a port with no IP is only a warning, since many hosts have a second port that nobody uses.
	fault := Fail
	if !hasIP(i) {
		fault = Warn
	}
	switch {
	case awaitsSM(i):
		return found(fault, "%s has a link, but is in state %s", i.PortID(), i.State).fix(smFix)
	case i.State != hw.PortActive.String():
		return found(fault, "%s is %s: its cable is out, or the far end is off", i.PortID(), i.State).
			fix("check the cable and the switch's port; ibstat %s %d shows the physical state", i.Device, i.Port)
	case !i.Carrier:
		return found(fault, "%s is active, but the interface is down or has not joined its broadcast group", i.PortID()).
			fix("ip link set %s up; if it is up, check that the SM runs and has this port in partition %s, with IPoIB", i.Name, i.PKey)
	case !i.Up:
		return found(fault, "%s is active, but has no usable LID or GUID", i.PortID()).
			fix("if the port is a virtual function, give it a GUID; otherwise see the SM's log")
	case !hasIP(i):
		return found(Warn, "%s is active, but the interface has no IP", i.PortID()).
			fix("ip addr add ADDRESS/LENGTH dev %s", i.Name)
	}
	return found(OK, "%s is active with LID %d, at %s Gb/s", i.PortID(), i.LID, i.Rate)
}

// hasIP reports whether an interface has an IP besides the link-local one that IPv6 gives it.
func hasIP(i *api.Interface) bool {
	return slices.ContainsFunc(i.Prefixes, func(p netip.Prefix) bool {
		return p.Addr().Is4() || !p.Addr().IsLinkLocalUnicast()
	})
}

func (f *Facts) pathsOff() bool { return f.Status != nil && f.Status.Engine.Paths == "off" }

func checkUmad(f *Facts, i *api.Interface) Finding {
	const fix = "modprobe ib_umad, and let the server's user read and write /dev/infiniband/umad*; " +
		"give a pod the RDMA resource of every rail"
	probe, probed := f.Probes[i.Name]
	switch {
	case f.pathsOff():
		return found(Skip, "paths are off")
	case !probed:
		return found(Skip, "the interface is not up")
	case !probe.NoSAAccess:
		return found(OK, "queries to the SA can be sent")
	case f.Status == nil:
		return found(Warn, "this user cannot ask the SA: %s", probe.SAError).fix(fix)
	}
	return found(Fail, "the server has no paths, and no LIDs of legacy hosts: %s", probe.SAError).fix(fix)
}

func checkSubnetManager(f *Facts, i *api.Interface) Finding {
	probe, probed := f.Probes[i.Name]
	// Under "paths off" the server needs no SA, so its failure to reach one proves nothing.
	cannotAsk := probe.NoSAAccess || (f.pathsOff() && probe.SAError != "")
	switch {
	case awaitsSM(i):
		return found(Fail, "no subnet manager has brought %s up", i.PortID()).fix(smFix)
	case !probed:
		return found(Skip, "the interface is not up")
	case cannotAsk:
		return found(Skip, "the SA cannot be asked; the port last had an SM at LID %d", i.SMLID)
	case probe.SAError != "":
		return found(Fail, "the subnet manager at LID %d does not answer: paths will go stale, and new connections fail", i.SMLID).
			fix(smFix)
	}
	return found(OK, "the subnet manager at LID %d answers", i.SMLID)
}

func checkARPIgnore(f *Facts, i *api.Interface) Finding {
	sibling := slices.IndexFunc(f.Interfaces, func(other api.Interface) bool {
		samePartition := other.PKey.Partition() == i.PKey.Partition()
		return other.GID != i.GID && samePartition && hasIP(&other)
	})
	switch {
	case !i.AnswersForSiblings:
		return found(OK, "it answers ARP only for its own IPs")
	case sibling < 0:
		return found(OK, "no other port in its partition has an IP that it could answer for")
	}
	return found(Fail, "arp_ignore=0 lets it answer ARP for %s's IPs, which sends peers to the wrong port", f.Interfaces[sibling].Name).
		fix("sysctl -w net.ipv4.conf.all.arp_ignore=1")
}

func checkExtendedGroup(f *Facts, i *api.Interface) Finding {
	const fix = `have the SM let this port join %s (saquery -g lists groups; dmesg shows a refused join); ` +
		`until then, "mark" in the Corefile lets peers find this host`
	probe, probed := f.Probes[i.Name]
	switch {
	case f.Status == nil:
		return found(Skip, "only a running server can try it")
	case !probed:
		return found(Skip, "the interface is not up")
	case probe.Delivered:
		return found(OK, "it delivered a packet when %s was asked", probe.Asked)
	case probe.Answered:
		return found(Fail, "%s runs ibarp and has answered, but no answer came on the extended group", probe.Asked).
			fix(fix, i.ExtendedGroup)
	case probe.Asked != "":
		return found(Warn, "%s did not answer at all, so the group could not be tried", probe.Asked).
			fix("run doctor again, to try another peer")
	case i.HeardExtended > 0:
		return found(OK, "it has delivered before; no aware peer is cached to try it now")
	case probe.UnicastOnly > 0:
		return found(Fail, "aware peers are heard only by unicast, and nothing has come on the group").fix(fix, i.ExtendedGroup)
	}
	return found(Skip, "nothing has come on it yet: either no peer runs ibarp, or the group is blocked")
}
