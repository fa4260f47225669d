package self

import (
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestWhichLinksShareASubnet(t *testing.T) {
	// The two links have the same prefix and the same SM LID, as separate rails may.
	var ib0, ib1 hw.Interface
	report := func(n *Node) { n.SetInterfaces(start, []hw.Interface{ib0, ib1}) }
	hear := func(n *Node) { n.NoteHeard(n.Links[0], n.Links[1]) }
	findPath := func(n *Node) {
		ib1.Carrier = false
		ib1.Disabled = true
		report(n)
		n.Subnets.NotePath(n.Links[0], n.Links[1], true)
	}
	replug := func(n *Node) {
		before := ib1
		ib1.Carrier = false
		ib1.Port.State = hw.PortDown
		report(n)
		ib1 = before
		report(n)
	}
	restartSM := func(n *Node) {
		ib1.Carrier = false
		report(n)
		ib1.Carrier = true
		report(n)
	}

	for _, c := range []struct {
		name  string
		steps []func(*Node)
		want  bool
	}{
		{"looking alike proves nothing", nil, false},
		{"one has heard the other", []func(*Node){hear}, true},
		{"a cable may have been moved since", []func(*Node){hear, replug}, false},
		{"a lost carrier moves no cable", []func(*Node){hear, restartSM}, true},
		{"the SA has a path to a bare port", []func(*Node){findPath}, true},
		{"that port's cable may have been moved since", []func(*Node){findPath, replug}, false},
	} {
		ib0 = iface(0, hw.DefaultPKey, "10.0.0.1/24")
		ib1 = iface(1, hw.DefaultPKey, "10.0.0.2/24")
		n := nodeWith(ib0, ib1)
		for _, step := range c.steps {
			step(n)
		}
		if got := n.Subnets.Same(n.Links[0], n.Links[1]); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
