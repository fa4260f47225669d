package doctor

import (
	"io/fs"
	"path"
)

const ipv4ConfDir = "proc/sys/net/ipv4/conf"

// readProxyARP reports, for each interface, whether the kernel answers ARP there for other hosts. It
// does so where the interface forwards, and has proxy_arp set for itself or for all.
func readProxyARP(root fs.FS) map[string]bool {
	isSet := func(name, sysctl string) bool { return readNumber(root, path.Join(ipv4ConfDir, name, sysctl)) != 0 }
	proxies := map[string]bool{}
	entries, _ := fs.ReadDir(root, ipv4ConfDir) // A kernel with no IPv4 answers no ARP.
	for _, entry := range entries {
		name := entry.Name()
		proxies[name] = isSet(name, "forwarding") && (isSet(name, "proxy_arp") || isSet("all", "proxy_arp"))
	}
	return proxies
}

// proxyARP warns of each interface that answers for IPs which this host does not have.
func (f *Facts) proxyARP() []Finding {
	if f.Kernel == nil {
		return nil
	}
	var findings []Finding
	for _, i := range f.Interfaces {
		if !f.Kernel.ProxyARP[i.Name] {
			continue
		}
		finding := found(Warn, "it answers ARP for every IP that this host routes elsewhere, so it can answer in place of a dead host, which then looks alive").
			fix("sysctl -w net/ipv4/conf/all/proxy_arp=0 net/ipv4/conf/%s/proxy_arp=0; in a pod, have the CNI tuning plugin set these sysctls", i.Name)
		findings = append(findings, finding.named("proxy_arp", i.Name))
	}
	return findings
}
