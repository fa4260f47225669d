package rails

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An Expectation says how many ports a host should have, and how fast. Its groups are in order, fastest first.
type Expectation []group

type group struct {
	ports int
	rate  hw.Rate
}

// Set reads "8x400", or a list such as "8x400,2x100". With String and Type, it makes an Expectation a flag.
func (e *Expectation) Set(text string) error {
	var groups Expectation
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		countText, rateText, _ := strings.Cut(item, "x")
		count, countErr := strconv.ParseUint(strings.TrimSpace(countText), 10, 8)
		rate, rateErr := hw.ParseRate(strings.TrimSpace(rateText))
		if countErr != nil || rateErr != nil || count == 0 || rate == 0 {
			return errors.New("write the number of ports and their rate in Gb/s, such as 8x400 or 8x400,2x100")
		}
		groups = append(groups, group{int(count), rate})
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(b.rate, a.rate) })
	*e = groups
	return nil
}

func (e *Expectation) String() string {
	var items []string
	for _, g := range *e {
		items = append(items, fmt.Sprintf("%dx%v", g.ports, g.rate))
	}
	return strings.Join(items, ",")
}

// Type names the flag's value.
func (*Expectation) Type() string { return "PORTSxRATE" }

// Shortfall takes the rates of a host's working ports. It says what the host lacks, or returns "".
func (e *Expectation) Shortfall(rates []hw.Rate) string {
	needed := 0
	for _, g := range *e {
		// A faster port can stand in for a slower one, but no port counts twice.
		needed += g.ports
		found := 0
		for _, rate := range rates {
			if rate >= g.rate {
				found++
			}
		}
		if found < needed {
			return fmt.Sprintf("only %d of %d ports are up at %v Gb/s or more", found, needed, g.rate)
		}
	}
	return ""
}

// WorkingRates returns the rate of each port that is not known to be down. It counts
// a port that this host does not reach, since the asker need not be on every rail.
func (ports Ports) WorkingRates() []hw.Rate {
	var rates []hw.Rate
	for _, p := range ports {
		if !p.knownDown {
			rates = append(rates, p.Rate)
		}
	}
	return rates
}
