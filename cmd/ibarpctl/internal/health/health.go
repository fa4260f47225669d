// Package health judges this host's own ports. It finds only faults of this host, so that the
// failure of something that all hosts share, such as the subnet manager, cannot drain them all.
package health

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A port flaps if it has gone down FlapLimit times within FlapPeriod.
const (
	FlapLimit  = 3
	FlapPeriod = time.Hour
)

// Faults describes the ports that are down, slow or missing. With no expectation, it holds each port to the
// best that the port has shown. With one, a host that meets the expectation has no fault.
func Faults(ports []api.Port, expected rails.Expectation) []string {
	var faults []string
	for _, p := range ports {
		if fault := faultOf(p); fault != "" {
			faults = append(faults, p.PortID().String()+" "+fault)
		}
	}
	rates := workingRates(ports)
	if len(expected) > 0 {
		shortfall := expected.Shortfall(rates)
		if shortfall == "" {
			return nil
		}
		return append(faults, shortfall)
	}
	if len(faults) == 0 && len(rates) == 0 {
		return []string{"no InfiniBand port has a link"}
	}
	return faults
}

func faultOf(p api.Port) string {
	// A port that has never been active is a spare.
	hasWorked := p.BestRate != 0 || p.LID.IsUnicast()
	switch {
	case !hasWorked:
		return ""
	case p.State == 0:
		return "is missing"
	case p.State == hw.PortDown:
		return "is down"
	case p.State == hw.PortActive && p.Rate < p.BestRate:
		return fmt.Sprintf("runs at %v Gb/s, not %v", p.Rate, p.BestRate)
	}
	return ""
}

// workingRates takes a port that has a link, and waits for the subnet manager, to be as fast as need be.
func workingRates(ports []api.Port) []hw.Rate {
	var rates []hw.Rate
	for _, p := range ports {
		switch {
		case p.State == hw.PortActive:
			rates = append(rates, p.Rate)
		case p.State > hw.PortDown:
			rates = append(rates, cmp.Or(p.BestRate, math.MaxInt32))
		}
	}
	return rates
}

// Flapping describes the ports that flap. It takes the events of the last FlapPeriod.
// The text does not have the count, since a scheduler takes a changed text for a new fault.
func Flapping(ports []api.Port, recent []api.Event) []string {
	downs := map[hw.GUID]int{}
	for _, e := range recent {
		if e.Type == api.PortDown && e.Cause != api.DownAtStart {
			downs[e.GUID] += e.Times()
		}
	}
	var faults []string
	for _, p := range ports {
		if downs[p.GUID] >= FlapLimit {
			faults = append(faults, p.PortID().String()+" is flapping")
		}
	}
	return faults
}
