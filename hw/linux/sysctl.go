package linux

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

const ipv6Dir = "proc/sys/net/ipv6/conf"

// Values of arp_ignore.
const (
	answerOwnAddresses = 1
	answerOwnSubnets   = 2
	answerNever        = 8
)

// Values of rp_filter.
const (
	strictPath = 1
	loosePath  = 2
)

// announceOwnAddress is the arp_announce that keeps other interfaces' IPs out of ARP requests.
const announceOwnAddress = 2

// setting applies an IPv4 sysctl as the kernel does these: the larger of the interface's
// and that of "all" counts. A value that cannot be read is the default, zero.
func (t tree) setting(name, key string) uint8 {
	all, _ := number[uint8](t, ipv4Dir, "all", key)
	own, _ := number[uint8](t, ipv4Dir, name, key)
	return max(all, own)
}

func (t tree) kernelIsAtLeast(major, minor int) bool {
	version := make([]int, 2)
	_, err := fmt.Sscanf(t.text("proc/sys/kernel/osrelease"), "%d.%d", &version[0], &version[1])
	return err == nil && slices.Compare(version, []int{major, minor}) >= 0
}

// An assignment gives a value to a sysctl of one interface, or of "all".
type assignment struct {
	dir, name, key string
	value          uint8
}

func assignIf(needed bool, a assignment) []assignment {
	if !needed {
		return nil
	}
	return []assignment{a}
}

func (t tree) differs(a assignment) bool {
	value, _ := number[uint8](t, a.dir, a.name, a.key)
	return value != a.value
}

var plainWord = regexp.MustCompile(`^[\w./=-]+$`)

// String gives an argument of sysctl(8), as a shell must be given it.
func (a assignment) String() string {
	word := fmt.Sprintf("%s=%d", path.Join(strings.TrimPrefix(a.dir, "proc/sys/"), a.name, a.key), a.value)
	// Slashes keep the dot of a name such as ib0.8001 from being taken for a separator.
	if !strings.Contains(a.name, ".") {
		word = strings.ReplaceAll(word, "/", ".")
	}
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func sysctlCommand(assignments []assignment) string {
	words := []string{"sysctl", "-w"}
	for _, a := range assignments {
		if word := a.String(); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
