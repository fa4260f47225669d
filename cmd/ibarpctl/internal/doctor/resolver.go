package doctor

import (
	"io/fs"
	"net"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/nss"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// firstUnprivilegedPort is the lowest port that Linux by default lets any user bind.
const firstUnprivilegedPort = 1024

// Resolver holds the facts about how this host's programs look up names.
type Resolver struct {
	// Err says why programs cannot look up the zone's names, if they cannot.
	Err error

	// UsesModule says that nsswitch.conf names the NSS module.
	UsesModule bool
	// Module holds the module's settings, unless ModuleErr says why they cannot be read.
	Module    nss.Config
	ModuleErr error

	NscdCachesHosts bool
}

// ReadResolver fills in the facts that come from files, which are all but Err.
func ReadResolver(root fs.FS) Resolver {
	r := Resolver{UsesModule: nss.Enabled(root), NscdCachesHosts: nscdCachesHosts(root)}
	if r.UsesModule {
		r.Module, r.ModuleErr = nss.ReadConfig(root)
	}
	return r
}

// nscdCachesHosts reports whether nscd runs with its cache of hosts turned on.
func nscdCachesHosts(root fs.FS) bool {
	if _, err := fs.Stat(root, "run/nscd/socket"); err != nil {
		return false
	}
	content, _ := fs.ReadFile(root, "etc/nscd.conf") // Without a line for it, the cache is off.
	caches := false
	for line := range strings.Lines(string(content)) {
		setting, _, _ := strings.Cut(line, "#")
		words := strings.Fields(setting)
		if len(words) >= 3 && words[0] == "enable-cache" && words[1] == "hosts" {
			caches = words[2] == "yes"
		}
	}
	return caches
}

// resolverChecks checks that programs get ibarp's answers, fresh and from nobody else.
func (f *Facts) resolverChecks() []Finding {
	findings := []Finding{f.resolver().named("resolver", "")}
	if port := f.Resolver.Module.Port; port.Port() >= firstUnprivilegedPort {
		finding := found(Warn, "the NSS module asks %v, where any user could answer while ibarp is stopped", port).
			fix("delete the server line of %s, so that the module asks %s", nss.ConfigPath, nss.SocketPath)
		findings = append(findings, finding.named("nss-port", ""))
	}
	if f.Resolver.NscdCachesHosts {
		finding := found(Warn, "nscd caches host names, so programs get a failed port's IP for 15 s or more").
			fix(`set "enable-cache hosts no" in /etc/nscd.conf, and run: systemctl restart nscd`)
		findings = append(findings, finding.named("nscd", ""))
	}
	return findings
}

func (f *Facts) resolver() Finding {
	if f.Simulated() {
		return found(Skip, "the host's resolver need not lead to a simulated fabric")
	}
	if f.Resolver.Err == nil {
		return found(OK, "the host's resolver serves %s", f.Zone)
	}
	finding := found(Warn, "programs cannot look up %s through the host's resolver: %v", f.Zone, f.Resolver.Err)
	if f.Resolver.UsesModule {
		return f.fixModule(finding)
	}

	address := f.dnsAddress()
	host, port, _ := net.SplitHostPort(address)
	if port == "53" {
		return finding.fix(`ibarpctl nss enable; or make "nameserver %s" the first in /etc/resolv.conf, `+
			"and forward other names in the Corefile", host)
	}
	return finding.fix("ibarpctl nss enable; or put DNS=%s and Domains=~%s "+
		"under [Resolve] in /etc/systemd/resolved.conf.d/ibarp.conf", address, f.Zone)
}

// fixModule gives the likeliest fix for a lookup through the NSS module that has failed.
func (f *Facts) fixModule(finding Finding) Finding {
	module := f.Resolver.Module
	switch {
	case f.Resolver.ModuleErr != nil:
		return finding.fix("correct %s, and let every user read it: see man libnss_ibarp", nss.ConfigPath)
	case f.Status == nil:
		return finding.fix("start the server: systemctl start ibarp")
	case !slices.Contains(module.Zones, f.Zone):
		return finding.fix(`put "zone %s" in %s`, f.Zone, nss.ConfigPath)
	case module.Port.IsValid() && module.Server() != f.dnsAddress():
		return finding.fix("the server is at %s: delete the server line of %s, or correct it", f.dnsAddress(), nss.ConfigPath)
	}
	return finding.fix(`run "ibarpctl nss enable", which puts the module ahead of DNS; the server opens %s `+
		`only if its Corefile has port 1053 or "control %s", and logs it if it cannot`, nss.SocketPath, api.DefaultSocket)
}

// dnsAddress returns where the server answers DNS. With no server, it returns the packaged Corefile's address.
func (f *Facts) dnsAddress() string {
	if f.Status == nil || f.Status.DNS == "" {
		return "127.0.0.1:1053"
	}
	return string(ask.At(f.Status.DNS))
}
