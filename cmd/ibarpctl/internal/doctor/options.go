package doctor

import (
	"cmp"
	"io/fs"
	"path"
)

// This file checks the options interfaces, via, kernel_arp and traps.

const ipv4NeighDir = "proc/sys/net/ipv4/neigh"

func readAppSolicit(root fs.FS) map[string]bool {
	isSet := map[string]bool{}
	entries, _ := fs.ReadDir(root, ipv4NeighDir) // A kernel with no IPv4 has no such setting.
	for _, entry := range entries {
		isSet[entry.Name()] = readNumber(root, path.Join(ipv4NeighDir, entry.Name(), "app_solicit")) > 0
	}
	return isSet
}

// kernelARP checks that each interface's kernel asks ibarp if ibarp answers, and only then.
func (f *Facts) kernelARP() []Finding {
	if f.Kernel == nil {
		return nil
	}
	isOn := f.Status != nil && f.Status.KernelARP != nil
	var findings []Finding
	for _, i := range f.Interfaces {
		var finding Finding
		asks := f.Kernel.AsksUserSpace[i.Name]
		switch {
		case isOn && asks:
			finding = found(OK, "the kernel asks ibarp before it broadcasts")
		case isOn:
			cause := cmp.Or(f.Status.KernelARP.Problem, "something has set app_solicit back to 0")
			finding = found(Fail, "the kernel does not ask ibarp: %s", cause).fix("systemctl restart ibarp")
		case asks:
			finding = found(Warn, "app_solicit is set, but ibarp does not answer, so each new peer may cost a second").
				fix("unless another program answers: sysctl -w net/ipv4/neigh/%[1]s/app_solicit=0 net/ipv6/neigh/%[1]s/app_solicit=0", i.Name)
		default:
			continue
		}
		findings = append(findings, finding.named("kernel_arp", i.Name))
	}
	return findings
}

// traps checks each port that is meant to get the SM's reports.
func (f *Facts) traps() []Finding {
	if f.Status == nil || f.Status.Traps == nil {
		return nil
	}
	var findings []Finding
	for _, port := range f.Status.Traps.Ports {
		finding := found(OK, "the port gets the SM's reports")
		if !port.Subscribed {
			finding = found(Warn, "the port is not subscribed to the SM's reports: %s", cmp.Or(port.Problem, "the SA has yet to answer")).
				fix("stop any other program that takes the reports here, or set traps on another host")
		}
		findings = append(findings, finding.named("traps", port.PortID().String()))
	}
	return findings
}

// unmatched fails each `interfaces` or `via` line that matches no interface.
func (f *Facts) unmatched() []Finding {
	if f.Status == nil {
		return nil
	}
	var findings []Finding
	for _, line := range f.Status.Unmatched {
		// On a host with no interface at all, another check finds the cause.
		if len(line.Existing) > 0 {
			finding := found(Fail, "%v", line).fix("correct that line of the Corefile, and run: systemctl reload ibarp")
			findings = append(findings, finding.named(line.Option, ""))
		}
	}
	return findings
}
