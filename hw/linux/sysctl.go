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
	strictFilter = 1
	looseFilter  = 2
)

// announceOwnAddress is the arp_announce that keeps other interfaces' IPs out of ARP requests.
const announceOwnAddress = 2

// ipv4Setting returns the value of an IPv4 sysctl that is in force on an interface. For the sysctls
// used here, that is the larger of its own and that of "all". A value that cannot be read counts as zero.
func (t tree) ipv4Setting(name, key string) uint8 {
	all, _ := readNumber[uint8](t, ipv4Dir, "all", key)
	own, _ := readNumber[uint8](t, ipv4Dir, name, key)
	return max(all, own)
}

func (t tree) kernelIsAtLeast(major, minor int) bool {
	var gotMajor, gotMinor int
	if _, err := fmt.Sscanf(t.text("proc/sys/kernel/osrelease"), "%d.%d", &gotMajor, &gotMinor); err != nil {
		return false
	}
	if gotMajor != major {
		return gotMajor > major
	}
	return gotMinor >= minor
}

// An assignment gives a value to a sysctl of one interface, or of "all". It is advice for the administrator.
type assignment struct {
	dir, name, key string
	value          uint8
}

// isInForce reports whether the sysctl has the assignment's value already.
func (t tree) isInForce(a assignment) bool {
	value, _ := readNumber[uint8](t, a.dir, a.name, a.key)
	return value == a.value
}

// plainWord matches what a shell takes as one word without quotes.
var plainWord = regexp.MustCompile(`^[\w./=-]+$`)

// String returns the assignment as an argument of sysctl(8), quoted for a shell.
func (a assignment) String() string {
	dir := strings.TrimPrefix(a.dir, "proc/sys/")
	word := fmt.Sprintf("%s=%d", path.Join(dir, a.name, a.key), a.value)
	// Dots are the usual separators, but a name such as ib0.8001 needs slashes.
	if !strings.Contains(a.name, ".") {
		word = strings.ReplaceAll(word, "/", ".")
	}
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// sysctlCommand returns a shell command that makes the assignments, each once.
func sysctlCommand(assignments []assignment) string {
	words := []string{"sysctl", "-w"}
	for _, a := range assignments {
		if word := a.String(); !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
