package plugin

import (
	"fmt"
	"strings"
	"testing"
)

func TestTakeoverArguments(t *testing.T) {
	for args, want := range map[string]string{
		"":                            "{[] []}",
		"10.0.1.0/24 10.0.0.1":        "{[10.0.0.1/32 10.0.1.0/24] []}",
		"FD00::1 ::ffff:10.0.0.1":     "{[10.0.0.1/32 fd00::1/128] []}",
		"on ibp* ib2":                 "{[] [ib2 ibp*]}",
		"10.0.0.1/32 on ib2.8001 ib3": "{[10.0.0.1/32] [ib2.8001 ib3]}",
	} {
		in, err := parseBlocks("ibarp {;takeover " + args + ";}")
		if err != nil {
			t.Errorf("%q: %v", args, err)
			continue
		}
		if got := fmt.Sprint(in.shared.TakeoverPolicy); got != want || !in.shared.Takeover {
			t.Errorf("%q reads as %s, want %s", args, got, want)
		}
	}
}

func TestWrongTakeoverArguments(t *testing.T) {
	for args, want := range map[string]string{
		"on":                "`on` needs the interfaces",
		"off":               `"off" is not an IP or a prefix`,
		"ib0":               "interfaces go after `on`",
		"10.0.0.1,10.0.0.2": "is not an IP or a prefix",
		"fd00::1%ib0":       "is not an IP or a prefix",
		"10.0.0.1/24":       "write 10.0.0.1 for the one IP, or 10.0.0.0/24 for its subnet",
		"on ib2 10.0.0.1":   "IPs go before `on`",
		"on ib2,ib3":        "put a space between patterns",
		"on ib[":            "syntax error in pattern",
	} {
		_, err := parseBlocks("ibarp {;takeover " + args + ";}")
		if err == nil || !strings.Contains(err.Error(), "2 - takeover: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", args, err, want)
		}
	}
}

func TestServerBlocksMustAgreeOnTakeoverAndState(t *testing.T) {
	for _, c := range []struct {
		first, second string
		agree         bool
	}{
		{"takeover 10.0.0.1 10.0.0.2 on a b", "takeover 10.0.0.2 10.0.0.1 on b a", true},
		{"takeover 10.0.0.1", "takeover", false},
		{"takeover", "takeover on ib2", false},
		{"state /a", "state /b", false},
	} {
		_, err := parseBlocks("ibarp {;"+c.first+";}", "ibarp {;"+c.second+";}")
		if agree := err == nil; agree != c.agree {
			t.Errorf("%q beside %q gives %v", c.first, c.second, err)
		}
	}
}
