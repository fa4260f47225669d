package plugin

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
)

func (s settings) setTakeover(args []string) error {
	policy, err := parseTakeover(args)
	if err != nil {
		return err
	}
	s.shared.Takeover = true
	s.shared.TakeoverPolicy = policy
	return nil
}

// parseTakeover reads `[IP|PREFIX...] [on PATTERN...]`. It sorts both lists, so that
// two server blocks may give them in another order.
func parseTakeover(args []string) (takeover.Policy, error) {
	var policy takeover.Policy
	ips := args
	if on := slices.Index(args, "on"); on >= 0 {
		ips = args[:on]
		policy.Interfaces = slices.Sorted(slices.Values(args[on+1:]))
		if err := checkStandInPatterns(policy.Interfaces); err != nil {
			return takeover.Policy{}, err
		}
	}
	for _, text := range ips {
		prefix, err := parseIPOrPrefix(text)
		if err != nil {
			return takeover.Policy{}, err
		}
		policy.IPs = append(policy.IPs, prefix)
	}
	slices.SortFunc(policy.IPs, netip.Prefix.Compare)
	return policy, nil
}

func checkStandInPatterns(patterns []string) error {
	if len(patterns) == 0 {
		return errors.New("`on` needs the interfaces that may hold copies, such as `on ib2 ib3`; `takeover` alone allows all")
	}
	for _, pattern := range patterns {
		ip, _, _ := strings.Cut(pattern, "/")
		if _, err := netip.ParseAddr(ip); err == nil {
			return fmt.Errorf("%q is no interface; IPs go before `on`", pattern)
		}
		if pattern == "" || strings.ContainsAny(pattern, ", ") {
			return fmt.Errorf("%q is not one interface; put a space between patterns, with no comma or quotes", pattern)
		}
	}
	return checkPatterns(patterns)
}

func parseIPOrPrefix(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		ip = ip.Unmap()
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP or a prefix; interfaces go after `on`", text)
	}
	// `ip address` prints an IP in this form. Taking it for its subnet could move IPs that must stay.
	if prefix != prefix.Masked() {
		return netip.Prefix{}, fmt.Errorf("%q is ambiguous: write %v for the one IP, or %v for its subnet", text, prefix.Addr(), prefix.Masked())
	}
	return prefix, nil
}
