package doctor

import (
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// takeover checks that each IP could move, and that moving it would do no harm.
func (f *Facts) takeover() []Finding {
	if f.Status == nil || f.Status.Takeover == nil {
		return nil
	}
	status := f.Status.Takeover
	if !status.On {
		return f.takeoverIsOff(status)
	}

	var findings []Finding
	for _, ip := range status.IPs {
		findings = append(findings, f.takeoverOf(ip).named("takeover", ip.IP.String()))
		findings = append(findings, f.boundListeners(ip)...)
	}
	if f.ListenersErr != nil {
		findings = append(findings, found(Skip, "%v", f.ListenersErr).named("listener", ""))
	}
	if f.Kernel != nil && f.Kernel.FiltersARP {
		finding := found(Warn, "under arp_filter=1, a copy answers no ARP while a third port has the first route to its subnet").
			fix("sysctl -w net.ipv4.conf.all.arp_filter=0")
		findings = append(findings, finding.named("takeover", "arp_filter"))
	}
	if len(status.IPs) == 0 {
		finding := found(Warn, "takeover is on, but no IP of this host may move").
			fix("compare the IPs on the Corefile's takeover line with `ip address`")
		findings = append(findings, finding.named("takeover", ""))
	}
	return slices.Concat(findings, networkManagers(status), f.lnet(status))
}

// takeoverIsOff says what takeover could do for this host.
func (f *Facts) takeoverIsOff(status *api.Takeover) []Finding {
	var findings []Finding
	for _, ip := range status.IPs {
		if len(ip.StandIns) > 0 {
			finding := found(Skip, "it is off; %s could stand in for %s", f.standInNames(ip), ip.Interface)
			findings = append(findings, finding.named("takeover", ip.IP.String()))
		}
	}
	return findings
}

func (f *Facts) takeoverOf(ip api.OwnIP) Finding {
	switch {
	case ip.State == api.IPContested:
		return found(Warn, "%v", ip).fix("remove the IP from one of the two hosts")
	case ip.State == api.IPUnanswered:
		return found(Warn, "%v", ip).fix("if peers should reach it, mend rp_filter and arp_filter on %s", ip.Interface)
	case ip.State != api.IPHome:
		return found(Warn, "%v", ip).fix("bring %s back", ip.Interface)
	case len(ip.StandIns) > 0:
		return found(OK, "%s could stand in for %s", f.standInNames(ip), ip.Interface)
	case len(f.Status.Takeover.Excluded) > 0:
		return found(Warn, "no working port that may hold copies has heard %s, so none could stand in for it", ip.Interface).
			fix("after `on` in the Corefile's takeover line, name an interface of another port in its InfiniBand subnet and partition")
	default:
		return found(Warn, "no other working port has heard %s, so none could stand in for it", ip.Interface).
			fix("bring up an interface of another port in its InfiniBand subnet and partition; one of the two must be a full member")
	}
}

func (f *Facts) standInNames(ip api.OwnIP) string {
	var names []string
	for _, name := range ip.StandIns {
		if f.shareAdapter(name, ip.Interface) {
			name += " (same adapter)"
		}
		names = append(names, name)
	}
	return strings.Join(names, " or ")
}

// boundListeners warns of each RDMA listener that could not follow an IP to one of its stand-ins.
func (f *Facts) boundListeners(ip api.OwnIP) []Finding {
	other := slices.IndexFunc(ip.StandIns, func(name string) bool { return !f.shareAdapter(name, ip.Interface) })
	if other < 0 {
		return nil
	}
	var findings []Finding
	for _, l := range f.Listeners {
		if l.Addr.Addr() != ip.IP {
			continue
		}
		const detail = "%s listens for RDMA on this IP alone, and would reject connections if it moved to %s, on another adapter"
		finding := found(Warn, detail, l.Owner, ip.StandIns[other]).fix("have it listen on 0.0.0.0, or :: for IPv6")
		findings = append(findings, finding.named("listener", l.Addr.String()))
	}
	return findings
}

func (f *Facts) shareAdapter(a, b string) bool {
	devices := map[string]string{}
	for _, i := range f.Interfaces {
		devices[i.Name] = i.Device
	}
	return devices[a] == devices[b]
}

// networkManagers warns of each interface that has lost an IP together with its carrier.
func networkManagers(status *api.Takeover) []Finding {
	const (
		detail = "%v left it when the carrier went, as a network manager does by default; " +
			"takeover moves such an IP, but forgets it if the server restarts meanwhile"
		fix = "for systemd-networkd, put ConfigureWithoutCarrier=yes under [Network] in the interface's .network file; " +
			"for NetworkManager, put match-device=interface-name:%[1]s and ignore-carrier=yes under [device-%[1]s] " +
			"in a file in /etc/NetworkManager/conf.d"
	)
	var findings []Finding
	warned := map[string]bool{}
	for _, ip := range status.IPs {
		if ip.LeftWithCarrier && !warned[ip.Interface] {
			warned[ip.Interface] = true
			findings = append(findings, found(Warn, detail, ip.IP).fix(fix, ip.Interface).named("carrier", ip.Interface))
		}
	}
	return findings
}

// lnet warns that removing a copy would make Lustre avoid a healthy port. Only root can ask
// LNet which interfaces it uses, so the check trusts a Corefile that keeps copies off some.
func (f *Facts) lnet(status *api.Takeover) []Finding {
	if f.Kernel == nil || !f.Kernel.LNetLoaded {
		return nil
	}
	finding := found(Warn, "LNet is loaded, and from Lustre 2.16 it stops using an interface when a copy is removed from it").
		fix("write `takeover IP... on INTERFACE...`, naming only interfaces that `lnetctl net show` does not list; or turn takeover off")
	if len(status.Excluded) > 0 {
		finding = found(OK, "LNet is loaded; it is safe if it uses only %s, which never hold a copy", strings.Join(status.Excluded, ", "))
	}
	return []Finding{finding.named("lnet", "")}
}
