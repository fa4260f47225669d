package inventory

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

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
		if !repeated[port.description] {
			lines[i].name = describedHost(port.description)
		}
		if lines[i].name == "" {
			unnamed++
		}
	}
	return unnamed
}

// repeatedDescriptions returns the descriptions that two adapters have. It normalises those
// descriptions in ports that it has to compare.
//
// The output of ibnetdiscover -p does not identify adapters. There, two adapters
// show as two GUIDs with the same description and port number.
func repeatedDescriptions(lines []portLine, ports []adapterPort) map[string]bool {
	repeated := map[string]bool{}
	firstWithDescription := map[string]adapter{}
	gidOfPort := map[adapterPort]hw.GID{}
	for _, i := range mayShareDescription(ports) {
		port := &ports[i]
		port.description = string(appendNormalised(nil, port.description))

		first, seen := firstWithDescription[port.description]
		if !seen {
			firstWithDescription[port.description] = port.adapter
		} else if first.guid != port.guid {
			repeated[port.description] = true
		}
		gid, seen := gidOfPort[*port]
		if seen && gid != lines[i].gid {
			repeated[port.description] = true
		}
		gidOfPort[*port] = lines[i].gid
	}
	return repeated
}

// mayShareDescription returns the positions of all ports whose description another port has too, and of
// a few others. It counts the descriptions' hashes, which is far faster than a map of all descriptions.
func mayShareDescription(ports []adapterPort) []int {
	const countersPerPort = 8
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

// appendNormalised appends a description in lower case, with one space after each word.
func appendNormalised(b []byte, description string) []byte {
	for word := range strings.FieldsSeq(description) {
		for _, r := range word {
			b = utf8.AppendRune(b, unicode.ToLower(r))
		}
		b = append(b, ' ')
	}
	return b
}
