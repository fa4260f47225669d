package rails

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

// chooseOn makes the choice that one of the hosts would. The hosts are named h0, h1 and so on.
func chooseOn(t *testing.T, self string, hosts []string) Choice {
	t.Helper()
	ours, surveyed := survey(t, self, hosts)
	var members []Member
	for i, ports := range surveyed {
		members = append(members, Member{Name: fmt.Sprint("h", i), Ports: ports})
	}
	return Choose(ours, members, func(hw.PortID) string { return "" })
}

func devicesOf(c Choice) string {
	var devices []string
	for _, id := range c.Kept {
		devices = append(devices, id.Device)
	}
	return strings.Join(devices, " ")
}

func TestChoose(t *testing.T) {
	for name, test := range map[string]struct {
		// The first host makes the choice.
		hosts []string
		want  string
		// words must be among the reasons or the warnings.
		words string
	}{
		"alike":                {[]string{"p:a q:b", "p:a q:b"}, "p q", ""},
		"ours is down":         {[]string{"p:a q:x", "p:a q:b"}, "p", "it is down"},
		"two causes":           {[]string{"p:a q:a", "p:a q:x", "p:a"}, "p", "out of reach on h1; it is missing on h2"},
		"no SA":                {[]string{"p:a q:a", "p:a q:?"}, "p", "it is not known to reach h1"},
		"one host is all slow": {[]string{"p:a@400 q:b", "p:a q:b"}, "p", "at 100 Gb/s, and other ports at 400"},
		"only slow ones work":  {[]string{"p:a@400 q:b", "p:x q:b"}, "q", "out of reach on h1"},
		"legacy":               {[]string{"p:a q:a", "-:a"}, "p q", ""},
		"legacy, a dead rail":  {[]string{"p:a q:b", "-:a -:x"}, "p", "it is not known to reach h1"},
		"legacy, a dead port":  {[]string{"p:a q:a", "-:a -:x"}, "p q", "a port is dead on h1"},
		"another model":        {[]string{"p:a q:b", "r:b s:a"}, "p q", "run env on each host"},
		"a smaller model":      {[]string{"p:a q:a r:b", "s:a t:b"}, "p r", "is left for it on h1"},
	} {
		choice := chooseOn(t, test.hosts[0], test.hosts)
		said := fmt.Sprint(choice.LeftOut, choice.Warnings)
		if got := devicesOf(choice); got != test.want || !strings.Contains(said, test.words) {
			t.Errorf("%s: kept %q and said %s; want %q and %q", name, got, said, test.want, test.words)
		}
		if test.words == "" && said != "[] []" {
			t.Errorf("%s: said %s of a job with no fault", name, said)
		}
	}
}

// faultyHost makes up a host with four ports. Each may be missing, dead, miscabled or slow.
func faultyHost(random *rand.Rand) string {
	var ports []string
	for _, healthy := range []string{"p:a@400", "q:a@400", "r:b@400", "s:b@100"} {
		device := healthy[:1]
		faulty := []string{"", device + ":x", device + ":a@400", device + ":b@400", healthy[:3] + "@100"}
		if random.IntN(6) == 0 {
			ports = append(ports, faulty[random.IntN(len(faulty))])
		} else {
			ports = append(ports, healthy)
		}
	}
	return strings.Join(ports, " ")
}

func TestEveryHostOfAJobMakesTheSameChoice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	results := map[string]bool{}
	for range 2000 {
		hosts := []string{"p:a@400 q:a@400 r:b@400 s:b@100", faultyHost(random), faultyHost(random)}
		var choices []string
		for _, self := range hosts {
			choices = append(choices, devicesOf(chooseOn(t, self, hosts)))
		}
		if len(slices.Compact(slices.Clone(choices))) != 1 {
			t.Fatalf("the hosts %q chose %q", hosts, choices)
		}
		results[choices[0]] = true
	}
	if len(results) < 10 {
		t.Errorf("the jobs were too much alike: the only choices were %v", results)
	}
}
