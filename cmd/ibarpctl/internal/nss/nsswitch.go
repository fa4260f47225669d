package nss

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// SwitchPath is the file in which glibc finds the sources of host names.
const SwitchPath = "/etc/nsswitch.conf"

// usualHostsLine is glibc's default, with the module.
const usualHostsLine = "hosts: files " + moduleName + " dns\n"

// An Action is a change to nsswitch.conf. Its value is the name of ibarpctl's subcommand.
type Action string

// The actions.
const (
	Enable  Action = "enable"
	Disable Action = "disable"
)

// A Result says what has become of an Action.
type Result struct {
	File string `json:"file"`
	// Hosts lists the sources that the file has now.
	Hosts   string `json:"hosts"`
	Enabled bool   `json:"enabled"`
	Changed bool   `json:"changed"`
	// Problem says why the file was left as it was, if it needed a change.
	Problem string `json:"problem,omitempty"`
	// Steps are commands with which the administrator can make the change instead.
	Steps []string `json:"steps,omitempty"`
}

// Enabled reports whether the host whose root is given has the module among its sources of host names.
func Enabled(root fs.FS) bool {
	content, _ := fs.ReadFile(root, relative(SwitchPath)) // Without the file, glibc does not use the module.
	line := lastHostsLine(string(content))
	return line != nil && line.hasModule()
}

// lastHostsLine returns the line that glibc 2.33 and later use, or nil if there is none.
func lastHostsLine(content string) *hostsLine {
	var last *hostsLine
	for text := range strings.Lines(content) {
		line, _ := parseHostsLine(text) // A wrong line is skipped.
		if line != nil {
			last = line
		}
	}
	return last
}

// Edit applies an action to the file at path. root is the host's root, where it looks for authselect.
// It returns an error only if it cannot read or write the file.
func Edit(root fs.FS, path string, action Action) (Result, error) {
	bytes, err := os.ReadFile(path)
	if err != nil {
		return Result{}, fmt.Errorf("cannot read %s: %w", path, causeOf(err))
	}
	content := string(bytes)
	result := describe(path, content)

	edited, err := editText(content, action)
	if err != nil {
		result.Problem = fmt.Sprintf("%s, %v", path, err)
		return result, nil
	}
	if edited == content {
		return result, nil
	}

	wanted := describe(path, edited)
	target, err := os.Readlink(path)
	isLink := err == nil
	switch {
	case isGeneratedByAuthselect(root, path, target, content):
		result.Problem = "authselect generates " + path + ", and would undo or refuse an edit"
		result.Steps = authselectSteps(root, action, isLink)
		return result, nil
	case isLink:
		result.Problem = fmt.Sprintf(`%s is a link to %s, so another program may manage it: `+
			`change the hosts line at its source to "hosts: %s"`, path, target, wanted.Hosts)
		return result, nil
	}

	if err := replaceFile(path, edited); err != nil {
		return Result{}, fmt.Errorf("cannot write %s: %w", path, causeOf(err))
	}
	wanted.Changed = true
	return wanted, nil
}

func describe(path, content string) Result {
	result := Result{File: path}
	if line := lastHostsLine(content); line != nil {
		result.Hosts = line.words()
		result.Enabled = line.hasModule()
	}
	return result
}

// editText edits every hosts line, because versions of glibc differ on which of several counts.
func editText(content string, action Action) (string, error) {
	var edited strings.Builder
	found := false
	number := 0
	for text := range strings.Lines(content) {
		number++
		line, err := parseHostsLine(text)
		if err != nil {
			return "", fmt.Errorf("line %d: %w", number, err)
		}
		if line == nil {
			edited.WriteString(text)
			continue
		}
		found = true
		if action == Enable {
			line.enable()
			edited.WriteString(withLineFeed(line.String()))
		} else {
			line.disable()
			edited.WriteString(line.String())
		}
	}
	if action == Enable && !found {
		return withLineFeed(content) + usualHostsLine, nil
	}
	return edited.String(), nil
}

// withLineFeed ends a text's last line. Newer glibcs ignore a last line that has no line feed.
func withLineFeed(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// replaceFile gives a file new content in one step, and keeps its mode and owner. A program
// that read a half-written nsswitch.conf would lose its users and groups as well as its hosts.
func replaceFile(path, content string) error {
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name()) // After the rename, there is nothing to remove.

	owner := old.Sys().(*syscall.Stat_t)
	_, writeErr := temporary.WriteString(content)
	chownErr := temporary.Chown(int(owner.Uid), int(owner.Gid))
	chmodErr := temporary.Chmod(old.Mode())
	syncErr := temporary.Sync()
	closeErr := temporary.Close()
	if err := errors.Join(writeErr, chownErr, chmodErr, syncErr, closeErr); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
