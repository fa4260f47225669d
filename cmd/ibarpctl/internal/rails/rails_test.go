package rails

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A testPort is written as DEVICE:STATE[@RATE]. The state is the subnet a or b, x for dead,
// o for never cabled, or ? for an unknown subnet. A legacy port has the device "-".
type testPort struct {
	record.Port
	state string
}

func parseHost(text string) []testPort {
	var ports []testPort
	for n, field := range strings.Fields(text) {
		field, gbps, _ := strings.Cut(field, "@")
		device, state, _ := strings.Cut(field, ":")
		p := testPort{state: state}
		p.GID = hw.NewGID(hw.DefaultPrefix, hw.GUID(n+1))
		p.Device = strings.Trim(device, "-")
		p.Number = 1
		p.Rate, _ = hw.ParseRate(cmp.Or(gbps, "100"))
		p.Lost = state == "x" || state == "o"
		p.Dead = p.Lost
		if state != "o" {
			p.LID = 1
		}
		ports = append(ports, p)
	}
	return ports
}

// survey returns the ports of this host and of others, as this host's server would show them.
func survey(t *testing.T, self string, others []string) (ours Ports, hosts []Ports) {
	t.Helper()
	var own []record.Port
	inSubnet := map[string][]record.Port{}
	subnetOf := map[string]string{}
	for _, p := range parseHost(self) {
		p.Via = p.Device
		own = append(own, p.Port)
		subnetOf[p.Device] = p.state
		if !p.Lost {
			inSubnet[p.state] = append(inSubnet[p.state], p.Port)
		}
	}
	ours, err := Ours(own, func(from *Port) ([]record.Port, error) { return inSubnet[subnetOf[from.ID.Device]], nil })
	if err != nil {
		t.Fatal(err)
	}

	for _, text := range others {
		var records []record.Port
		for _, p := range parseHost(text) {
			if reaching := inSubnet[p.state]; len(reaching) > 0 {
				p.Via = reaching[0].Via
			} else if p.state != "?" {
				p.Lost = true
			}
			records = append(records, p.Port)
		}
		hosts = append(hosts, Theirs(ours, records))
	}
	return ours, hosts
}

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]struct {
		ours  string
		hosts []string
		// want has the faults of this host, and then those of each other host.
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
		ours, hosts := survey(t, test.ours, test.hosts)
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

// faults lists the faults in a verdict's cells. It gives "other" for a problem that has no cell.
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
