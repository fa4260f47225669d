package rails

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// records reads ports written as DEVICE:STATE[@RATE]. The state is the subnet a or b, x for
// dead, o for never cabled, or ? for unknown. "-" is a legacy port's device.
func records(text string, via func(device, subnet string) string) (all []record.Port) {
	for n, field := range strings.Fields(text) {
		field, gbps, _ := strings.Cut(field, "@")
		device, state, _ := strings.Cut(field, ":")
		p := record.Port{GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(n+1)), Device: strings.Trim(device, "-"), Number: 1, Rate: 100 * hw.Gbps, LID: 1}
		if gbps != "" {
			p.Rate, _ = hw.ParseRate(gbps)
		}
		if p.Lost, p.Via = state == "x" || state == "o", via(device, state); state == "o" {
			p.LID = 0
		}
		p.Dead = p.Lost
		all = append(all, p)
	}
	return all
}

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]struct {
		ours  string
		hosts []string
		// want has the faults of this host and of each other.
		want string
	}{
		"alike":                        {"p:a q:b", []string{"p:a q:b"}, "[] []"},
		"a port that nobody uses":      {"p:a q:o", []string{"p:a q:o"}, "[] []"},
		"dead on one subnet":           {"p:a q:a", []string{"p:a q:x"}, "[] [dead]"},
		"dead since boot":              {"p:a q:b", []string{"p:a q:o"}, "[] [dead]"},
		"ours is dead":                 {"p:a q:x", []string{"p:a q:x"}, "[dead] []"},
		"ours is dead since boot":      {"p:a q:o", []string{"p:a q:x"}, "[dead] []"},
		"ours is slow":                 {"p:a q:b@40", []string{"p:a q:b"}, "[slow] []"},
		"swapped":                      {"p:a q:b", []string{"p:b q:a"}, "[] [miscabled miscabled]"},
		"all are swapped but us":       {"p:a q:b", []string{"p:b q:a", "p:b q:a"}, "[] [miscabled miscabled] [miscabled miscabled]"},
		"another model, one swapped":   {"p:a q:b", []string{"r:b s:a", "r:b s:a", "r:a s:b"}, "[] [] [] [miscabled miscabled]"},
		"an adapter is gone":           {"p:a q:a r:a", []string{"p:a q:a"}, "[] [missing]"},
		"a small server on one subnet": {"p:a q:a r:a s:a", []string{"p:a q:a"}, "[] []"},
		"a server on one rail":         {"p:a q:b", []string{"r:a"}, "[] [missing]"},
		"slow beside its sibling":      {"p:a q:b", []string{"p:a q:b@25"}, "[] [slow]"},
		"slow beside its peers":        {"p:a", []string{"p:a", "p:a", "p:a@25"}, "[] [] [] [slow]"},
		"an older generation":          {"p:a@400 q:b@400", []string{"p:a q:b", "p:a q:b"}, "[] [] []"},
		"a slower storage rail":        {"p:a@400 q:b", []string{"p:a@400 q:b"}, "[] []"},
		"more ports than ours":         {"p:a", []string{"p:a q:a", "p:a q:x"}, "[] [] [other]"},
		"legacy":                       {"p:a q:b", []string{"-:a -:b", "-:a -:x", "-:a"}, "[] [] [dead] [missing]"},
		"legacy on one subnet":         {"p:a q:a", []string{"-:a", "-:a -:x"}, "[] [] [other]"},
		"more ports than ours, alone":  {"p:a", []string{"r:a s:x t:o"}, "[] [other]"},
		"all slow, alone":              {"p:a q:b", []string{"p:a@10 q:b@10"}, "[] [slow slow]"},
		"no SA":                        {"p:a q:b", []string{"p:a q:?"}, "[] []"},
	} {
		subnetOf, portOn := map[string]string{}, map[string]string{}
		own := records(test.ours, func(device, subnet string) string {
			if subnetOf[device] = subnet; subnet < "c" {
				portOn[subnet] = device
			}
			return device
		})
		ours, _ := Ours(own, func(from *Port) (reached []record.Port, _ error) {
			for _, p := range own {
				if subnetOf[p.Device] == subnetOf[from.ID.Device] {
					reached = append(reached, p)
				}
			}
			return reached, nil
		})
		var hosts []Ports
		for _, text := range test.hosts {
			hosts = append(hosts, Theirs(ours, records(text, func(_, subnet string) string { return portOn[subnet] })))
		}
		job := NewJob(ours, hosts)
		got := faults(job.JudgeOurs())
		for _, h := range hosts {
			got += " " + faults(job.Judge(h))
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

// faults gives "other" for a problem that has no cell.
func faults(v Verdict) string {
	var all []Fault
	for _, cell := range v.Cells {
		if cell.Fault != "" {
			all = append(all, cell.Fault)
		}
	}
	if len(all) == 0 && len(v.Problems) > 0 {
		return "[other]"
	}
	return fmt.Sprint(all)
}
