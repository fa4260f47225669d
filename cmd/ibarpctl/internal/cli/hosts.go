package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A host is a target as the user wrote it, and as it was understood.
type host struct {
	text string
	query.Reference
}

// parseHosts expands lists, and checks all of them before anything is done.
func parseHosts(lists []string) ([]host, error) {
	texts, err := hostlist.Expand(lists...)
	if err != nil {
		return nil, err
	}
	return targetsOf(texts)
}

func targetsOf(texts []string) (hosts []host, err error) {
	if len(texts) == 0 {
		return nil, errors.New("no target is given")
	}
	hosts = make([]host, len(texts))
	for i, text := range texts {
		hosts[i].text = text
		if hosts[i].Reference, err = query.Parse(text); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// distinct leaves out each host that has the name of an earlier one.
func distinct(hosts []host, nameOf func(host) string) (kept []host) {
	seen := map[string]bool{}
	for _, h := range hosts {
		if name := nameOf(h); !seen[name] {
			seen[name], kept = true, append(kept, h)
		}
	}
	return kept
}

// forTargets calls do with each target, or once with "" if there are no lists.
// It goes on past a target that is not cached, and returns those.
func forTargets(lists []string, do func(target string) error) (uncached []string, err error) {
	hosts := []host{{}}
	if len(lists) > 0 {
		if hosts, err = parseHosts(lists); err != nil {
			return nil, err
		}
	}
	withoutZone := func(h host) string { // all zones share the cache
		h.Zone = ""
		return h.DNSName("")
	}
	for _, h := range distinct(hosts, withoutZone) {
		if err := do(h.text); api.CodeOf(err) == api.NotFound {
			uncached = append(uncached, h.text)
		} else if err != nil {
			return nil, err
		}
	}
	return uncached, nil
}

// within reads a full DNS name anew, now that the zone shows where a scope or a pool ends.
func (h host) within(zone string) host {
	short, ok := strings.CutSuffix(strings.ToLower(strings.TrimSuffix(h.text, ".")), "."+strings.ToLower(strings.Trim(zone, ".")))
	if t, err := query.Parse(short); ok && err == nil && t.Zone == "" && (t.LID != 0 || t.Pool != "" || t.Scope != query.Scope{}) {
		h.Reference = t
	}
	return h
}

// jobHosts reads the hosts of a command line and a file, and directs a question at them.
func (a *app) jobHosts(ctx context.Context, q *question, file string, lists []string) ([]host, error) {
	fromFile, err := readHostFile(file, a.Stdin)
	if err != nil {
		return nil, err
	}
	fromArgs, err := hostlist.Expand(lists...)
	if err != nil {
		return nil, err
	}
	hosts, err := targetsOf(append(fromArgs, fromFile...))
	if err != nil {
		return nil, err
	}
	return a.direct(ctx, q, hosts)
}

func readHostFile(path string, stdin io.Reader) ([]string, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return hostlist.Read("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return hostlist.Read(path, file)
}

// direct gives a question its server and zone, and returns each host once.
// Launchers write names in the site's own domain: those move to the zone.
func (a *app) direct(ctx context.Context, q *question, hosts []host) (_ []host, err error) {
	if q.server, q.zone, err = a.findDNS(ctx, hosts[0]); err != nil {
		return nil, err
	}
	zone := strings.ToLower(strings.Trim(q.zone, "."))
	isOurs, moved := map[string]bool{"": true, zone: true}, map[string]host{}
	for i, h := range hosts {
		h = h.within(zone)
		hosts[i] = h
		if _, known := isOurs[h.Zone]; !known && h.Name != "" {
			if isOurs[h.Zone], err = q.server.IsIbarpZone(ctx, h.Zone); err != nil {
				return nil, err
			}
			if !isOurs[h.Zone] {
				(&printer{w: a.Stderr}).line("ibarpctl: %s is no zone of ibarp's; asking under %s", h.Zone, zone)
			}
		}
		if isOurs[h.Zone] || h.Name == "" {
			continue
		}
		if other, taken := moved[h.Name]; taken && other.Zone != h.Zone {
			return nil, fmt.Errorf("%s and %s would both be %s.%s: name them as ibarp does", other.text, h.text, h.Name, zone)
		}
		moved[h.Name], hosts[i].Zone = h, ""
	}
	return distinct(hosts, func(h host) string { return h.DNSName(zone) }), nil
}
