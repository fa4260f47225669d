package inventory

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ibarp/coredns-ibarp/hw"
)

// This file finds host names in node descriptions. A host usually sets the description
// of each adapter to its own name and the device's, as in "node02 mlx5_0".

var (
	// A description that was set before the host had a name starts with one of placeholders, and perhaps a number.
	placeholders = []string{"localhost", "unknown", "hca-", "mlx4_", "mlx5_", "hfi1_"}
	// factoryWord matches the first word of a description that was set in the factory.
	factoryWord = regexp.MustCompile(`^(` +
		`mellanox|nvidia|qlogic|intel|voltaire|cisco|topspin|hpe?|ibm|sun|oracle` + // a maker
		`|mt\d{4,}` + // a part number
		`|quantum|(connect-?(x|ib)|bluefield|infini(host|band))\S*` + // a product
		`)$`)
	// devicePrefixes start the names of devices. The word before a device is a host's name, even if it is "intel".
	devicePrefixes = []string{"hca-", "mlx", "hfi1_", "qib", "mthca", "ibp", "ibs"}
	deviceName     = regexp.MustCompile(`^[a-z][a-z0-9_]*[0-9]$`)
)

// ParseDescription returns the host and the device that an adapter's description names.
// Each is "" if the description does not clearly give it. Neither can hold unusual bytes.
func ParseDescription(description string) (host, device string) {
	host, _, _ = strings.Cut(describedHost(description), ".")
	words := strings.Fields(description)
	if host != "" && len(words) == 2 && deviceName.MatchString(words[1]) {
		return host, words[1]
	}
	return host, ""
}

// describedHost returns the host that an adapter's description names, or "". Only the first
// word decides, since a host's name is often put before what the factory wrote.
func describedHost(description string) string {
	first, rest := cutFirstWord(description)
	name, err := parseName(first)
	if err != nil {
		return ""
	}
	label, _, _ := strings.Cut(name, ".")
	if slices.Contains(placeholders, withoutNumber(label)) {
		return ""
	}
	mayBeFromFactory := rest != "" && !startsWithDevice(rest)
	if mayBeFromFactory && factoryWord.MatchString(name) {
		return ""
	}
	return name
}

// managedSwitch matches the description of an NVIDIA switch, such as MF0;leaf1:MQM8700/U1.
// Its groups are the switch's name, and the place of this chip in the switch.
var managedSwitch = regexp.MustCompile(`(?i)^MF\d+;([^:]+):[^/]*(/.*)?$`)

// SwitchName returns the name to show for a switch or a router that has a description. That is
// its host name if the description clearly has one, and otherwise the description itself.
// The result is free text of up to 64 bytes.
func SwitchName(description string) string {
	const maxDescription = 64 // A node cannot have a longer one.
	name := strings.Join(strings.Fields(description), " ")
	name = name[:min(len(name), maxDescription)]
	match := managedSwitch.FindStringSubmatch(name)
	if match == nil {
		return name
	}
	host, chip := match[1], match[2]
	if strings.EqualFold(chip, "/U1") {
		return host // The switch has only this chip.
	}
	return host + chip
}

func cutFirstWord(text string) (first, rest string) {
	text = strings.TrimSpace(text)
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimSpace(text[end:])
}

func startsWithDevice(text string) bool {
	return slices.ContainsFunc(devicePrefixes, func(prefix string) bool {
		return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
	})
}

// An adapter is a channel adapter in a dump.
type adapter struct {
	description string
	// guid is its node GUID. The output of ibnetdiscover -p does not have that.
	guid hw.GUID
}

// An adapterPort is one numbered port of an adapter.
type adapterPort struct {
	adapter
	number uint8
}

// namePorts gives each port line the host name in its adapter's description, and returns the
// number of ports that get no name. The two slices have one entry for each port.
//
// A description that two adapters have names neither, since it is likely to come from a disk image.
func namePorts(lines []portLine, ports []adapterPort) (unnamed int) {
	repeated := repeatedDescriptions(lines, ports)
	for i, port := range ports {
		if !repeated[i] {
			lines[i].name = describedHost(port.description)
		}
		if lines[i].name == "" {
			unnamed++
		}
	}
	return unnamed
}

// repeatedDescriptions reports, for each port, whether another adapter has its description too.
//
// The output of ibnetdiscover -p does not identify adapters. There, two adapters
// show as two GUIDs with the same description and port number.
func repeatedDescriptions(lines []portLine, ports []adapterPort) []bool {
	repeated := make([]bool, len(ports))
	byDescription := map[string][]int{}
	for _, i := range mayShareDescription(ports) {
		key := strings.ToLower(strings.Join(strings.Fields(ports[i].description), " "))
		byDescription[key] = append(byDescription[key], i)
	}
	for _, alike := range byDescription {
		if areOneAdapter(lines, ports, alike) {
			continue
		}
		for _, i := range alike {
			repeated[i] = true
		}
	}
	return repeated
}

// areOneAdapter reports whether the ports at some positions can all be on one adapter.
func areOneAdapter(lines []portLine, ports []adapterPort, positions []int) bool {
	gidOfNumber := map[uint8]hw.GID{}
	for _, i := range positions {
		gid, seen := gidOfNumber[ports[i].number]
		if ports[i].guid != ports[positions[0]].guid || (seen && gid != lines[i].gid) {
			return false
		}
		gidOfNumber[ports[i].number] = lines[i].gid
	}
	return true
}

// mayShareDescription returns the positions of all ports whose description another port has too, and of
// a few others. It counts the descriptions' hashes, which is far faster than a map of all descriptions.
func mayShareDescription(ports []adapterPort) []int {
	const countersPerPort = 32
	counters := make([]uint8, countersPerPort*len(ports))
	counterOfPort := make([]uint32, len(ports))
	seed := maphash.MakeSeed()
	var normalised []byte
	for i, port := range ports {
		normalised = appendNormalised(normalised[:0], port.description)
		counterOfPort[i] = uint32(maphash.Bytes(seed, normalised) % uint64(len(counters)))
	}
	for _, counter := range counterOfPort {
		counters[counter] = min(2, counters[counter]+1)
	}
	var positions []int
	for i, counter := range counterOfPort {
		if counters[counter] > 1 {
			positions = append(positions, i)
		}
	}
	return positions
}

// appendNormalised appends a description without its spaces, and with its ASCII letters in lower case.
func appendNormalised(b []byte, description string) []byte {
	for _, c := range []byte(description) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != ' ' && c != '\t' {
			b = append(b, c)
		}
	}
	return b
}
