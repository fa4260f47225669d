package doctor

import (
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// takeover says which ports could stand in for which, also where the option is off.
func (f *Facts) takeover() (findings []Finding) {
	if f.Status == nil || f.Status.Takeover == nil {
		return nil
	}
	on := f.Status.Takeover.On
	for _, ip := range f.Status.Takeover.IPs {
		if on || len(ip.StandIns) > 0 {
			findings = append(findings, f.standIns(ip, on).named("takeover", ip.IP.String()))
		}
		for _, l := range f.Listeners {
			elsewhere := slices.IndexFunc(ip.StandIns, func(name string) bool { return !f.shareAdapter(name, ip.Interface) })
			if on && l.Addr.Addr() == ip.IP && elsewhere >= 0 {
				findings = append(findings, found(Warn, "%s listens for RDMA on this IP alone, and would reject connections if it moved to %s, on another adapter", l.Owner, ip.StandIns[elsewhere]).
					fix("have it listen on 0.0.0.0, or :: for IPv6").named("listener", l.Addr.String()))
			}
		}
	}
	if on && f.Kernel != nil && f.Kernel.FiltersARP {
		findings = append(findings, found(Warn, "under arp_filter=1, a copy answers no ARP while a third port has the first route to its subnet").
			fix("sysctl -w net.ipv4.conf.all.arp_filter=0").named("takeover", "arp_filter"))
	}
	if on && f.ListenersErr != nil {
		findings = append(findings, found(Skip, "%v", f.ListenersErr).named("listener", ""))
	}
	return findings
}

func (f *Facts) standIns(ip api.OwnIP, on bool) Finding {
	names := slices.Clone(ip.StandIns)
	for i, name := range names {
		if f.shareAdapter(name, ip.Interface) {
			names[i] += " (same adapter)"
		}
	}
	switch {
	case !on:
		return found(Skip, "it is off; %s could stand in for %s", strings.Join(names, " or "), ip.Interface)
	case ip.State == api.IPContested:
		return found(Warn, "%v", ip).fix("remove the IP from one of the two hosts")
	case ip.State == api.IPUnanswered:
		return found(Warn, "%v", ip).fix("if peers should reach it, mend rp_filter and arp_filter on %s", ip.Interface)
	case ip.State != api.IPHome:
		return found(Warn, "%v", ip).fix("bring %s back", ip.Interface)
	case len(names) == 0:
		return found(Warn, "no other working port has heard %s, so none could stand in for it", ip.Interface).
			fix("bring up an interface of another port in its InfiniBand subnet and partition; one of the two must be a full member")
	}
	return found(OK, "%s could stand in for %s", strings.Join(names, " or "), ip.Interface)
}

func (f *Facts) shareAdapter(a, b string) bool {
	devices := map[string]string{}
	for _, i := range f.Interfaces {
		devices[i.Name] = i.Device
	}
	return devices[a] == devices[b]
}
