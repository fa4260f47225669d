// Package kernelopts turns the options kernel_arp and kernel_paths on or off on a packaged host.
// They need a line each in the Corefile, and a capability in the unit.
package kernelopts

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// These are the files that change, relative to the root folder.
const (
	corefilePath = "etc/ibarp/Corefile"
	dropInPath   = "etc/systemd/system/ibarp.service.d/kernel.conf"
)

const dropIn = `# "ibarpctl kernel enable" wrote this file, and "ibarpctl kernel disable" removes it.
[Service]
AmbientCapabilities=CAP_NET_ADMIN
CapabilityBoundingSet=CAP_NET_ADMIN
`

var (
	options = []string{"kernel_arp", "kernel_paths"}
	// blockStart matches the line that opens the plugin's block, with its indent and its line ending.
	blockStart = regexp.MustCompile(`(?m)^([ \t]*)ibarp\b[^#\n{]*\{[ \t]*(?:#[^\r\n]*)?(\r?\n)`)
	// contradiction matches an option that the two cannot go with.
	contradiction = regexp.MustCompile(`(?m)^[ \t]*(simulate|interfaces[ \t]+none|paths[ \t]+off)\b`)
	takeoverLine  = regexp.MustCompile(`(?m)^[ \t]*takeover\b`)
)

// Set changes the files under a root folder, and returns the paths of those that it has changed.
func Set(root string, on bool) (changed []string, err error) {
	corefile := filepath.Join(root, corefilePath)
	before, err := os.ReadFile(corefile)
	if err != nil {
		return nil, err
	}
	after := withoutOptions(before)
	if on {
		after, err = withOptions(before)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", corefile, err)
	}

	// The option takeover may have come to rely on the capability.
	needsCapability := on || takeoverLine.Match(after)
	dropInChanged, err := setDropIn(filepath.Join(root, dropInPath), on, needsCapability)
	if dropInChanged {
		changed = append(changed, filepath.Join(root, dropInPath))
	}
	if err != nil || bytes.Equal(before, after) {
		return changed, err
	}
	// The file is written in place, so that it keeps its owner, its mode and any link to it.
	if err := os.WriteFile(corefile, after, 0); err != nil {
		return changed, err
	}
	return append(changed, corefile), nil
}

// optionLine matches an option on a line of its own, with its indent, after a prefix such as a comment's sign.
func optionLine(prefix, option string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^([ \t]*)` + prefix + `(` + option + `[ \t]*(?:#[^\r\n]*)?\r?)$`)
}

// withOptions takes each option out of its comment, or else adds it to the plugin's first block.
func withOptions(corefile []byte) ([]byte, error) {
	if match := contradiction.FindSubmatch(corefile); match != nil {
		return nil, fmt.Errorf("the options cannot go with `%s`", match[1])
	}
	for _, option := range options {
		if optionLine("", option).Match(corefile) {
			continue
		}
		block := blockStart.FindSubmatchIndex(corefile)
		if block == nil {
			return nil, errors.New("no line opens a block as `ibarp {` does: give ibarp such a block, and run this again")
		}
		corefile = addOption(corefile, block, option)
	}
	return corefile, nil
}

// addOption takes the positions of blockStart's match.
func addOption(corefile []byte, block []int, option string) []byte {
	head, rest := corefile[:block[1]], corefile[block[1]:]
	comment := optionLine(`#[ \t]*`, option).FindSubmatchIndex(rest)
	isInBlock := comment != nil && comment[0] < bytes.IndexByte(rest, '}')
	if isInBlock {
		indentEnd, optionStart := comment[3], comment[4]
		return slices.Concat(head, rest[:indentEnd], rest[optionStart:])
	}
	indent, lineEnd := corefile[block[2]:block[3]], corefile[block[4]:block[5]]
	return slices.Concat(head, indent, []byte("    "+option), lineEnd, rest)
}

func withoutOptions(corefile []byte) []byte {
	for _, option := range options {
		corefile = optionLine("", option).ReplaceAll(corefile, []byte("$1# $2"))
	}
	return corefile
}

// setDropIn writes the drop-in if on is set, and removes it unless it is needed.
func setDropIn(path string, on, isNeeded bool) (changed bool, err error) {
	_, err = os.Stat(path)
	exists := err == nil
	switch {
	case on && !exists:
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return false, err
		}
		err = os.WriteFile(path, []byte(dropIn), 0o644)
	case !isNeeded && exists:
		err = os.Remove(path)
		_ = os.Remove(filepath.Dir(path)) // This fails if the administrator has other drop-ins.
	default:
		return false, nil
	}
	return err == nil, err
}
