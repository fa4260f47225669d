package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A host is one target of a command.
type host struct {
	// text is the target as the user wrote it. Messages use it.
	text string
	query.Reference
}

// isWholeHost reports whether the target names one host with all its ports.
// A pool or a LID can be several hosts, and a scope is a part of one.
func (h host) isWholeHost() bool {
	return h.Pool == "" && h.LID == 0 && h.Scope.IsZero()
}

// inZone parses a full DNS name again, now that the zone is known. Without the zone,
// kv.svc.ib.internal reads as the host kv in the zone svc.ib.internal.
func (h host) inZone(zone string) host {
	full := strings.ToLower(strings.TrimSuffix(h.text, "."))
	short, endsInZone := strings.CutSuffix(full, "."+zone)
	if !endsInZone {
		return h
	}
	reference, err := query.Parse(short)
	if err != nil || reference.Zone != "" {
		return h
	}
	reparsed := host{text: h.text, Reference: reference}
	if reparsed.isWholeHost() {
		return h
	}
	return reparsed
}

// parseLists expands host lists and parses their targets. So a mistake is found before anything is asked.
func parseLists(lists []string) ([]host, error) {
	texts, err := hostlist.Expand(lists...)
	if err != nil {
		return nil, err
	}
	return parseTargets(texts)
}

func parseTargets(texts []string) ([]host, error) {
	if len(texts) == 0 {
		return nil, errors.New("no target is given")
	}
	hosts := make([]host, len(texts))
	for i, text := range texts {
		reference, err := query.Parse(text)
		if err != nil {
			return nil, err
		}
		hosts[i] = host{text: text, Reference: reference}
	}
	return hosts, nil
}

// distinct leaves out each host that has the same key as an earlier one.
func distinct(hosts []host, keyOf func(host) string) []host {
	var kept []host
	seen := map[string]bool{}
	for _, h := range hosts {
		key := keyOf(h)
		if !seen[key] {
			seen[key] = true
			kept = append(kept, h)
		}
	}
	return kept
}

// forCacheTargets calls do with each target in the lists. With no lists it calls do once
// with "", which stands for the whole cache. It returns the targets that were not cached.
func (a *app) forCacheTargets(lists []string, do func(target string) error) (uncached []string, err error) {
	if len(lists) == 0 {
		return nil, do("")
	}
	hosts, err := parseLists(lists)
	if err != nil {
		return nil, err
	}
	// All zones share one cache, so two names that differ only in their zone are one target.
	withoutZone := func(h host) string {
		h.Zone = ""
		return h.DNSName("")
	}
	for _, h := range distinct(hosts, withoutZone) {
		missing, err := a.forCacheTarget(h, do)
		if err != nil {
			return nil, err
		}
		uncached = append(uncached, missing...)
	}
	return uncached, nil
}

// forCacheTarget calls do with one target. If that is not cached, and is one of xCAT's
// ranges such as node05-node07, it goes on with the hosts in the range.
func (a *app) forCacheTarget(h host, do func(target string) error) (uncached []string, err error) {
	err = do(h.text)

	// Launchers write full names in the site's domain, which stand for their first labels.
	var refusal *api.Error
	if errors.As(err, &refusal) && refusal.UnservedZone != "" && h.Name != "" {
		if !slices.Contains(a.unservedZones, refusal.UnservedZone) {
			a.unservedZones = append(a.unservedZones, refusal.UnservedZone)
			a.warn("%s is not one of ibarp's zones; its names stand for their first labels", refusal.UnservedZone)
		}
		err = do(h.Name)
	}
	if api.CodeOf(err) != api.NotFound {
		return nil, err
	}
	if pattern, isRange := hostlist.RangeAsPattern(h.text); isRange {
		return a.forCacheTargets([]string{pattern}, do)
	}
	return []string{h.text}, nil
}
