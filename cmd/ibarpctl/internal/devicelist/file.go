package devicelist

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/textfile"
)

const maxFileSize = 1 << 20

// An assignment gives a library's variable a value.
type assignment struct {
	value string
	// line counts from 1, and is 0 for the environment.
	line   int
	source string
	// mayBeIgnored is set if the library might not read the line. The site still meant
	// something by it, so it is obeyed, and so is the next assignment.
	mayBeIgnored bool
}

// readLines returns no lines for a file that is missing or closed to this user. The libraries skip such a file too.
func (p Process) readLines(path string) ([]string, error) {
	actual := path
	if filepath.IsAbs(path) {
		actual = p.Root + path
	}
	file, err := os.Open(actual)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()

	text, err := textfile.Read(file, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return strings.Split(text, "\n"), nil
}

// assignmentPattern matches a line that sets a variable, as people write one: perhaps with
// "export", spaces, another letter case or a comment. Its one group is the value.
func assignmentPattern(variable string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\s*(?:export\s+)?` + variable + `\s*[=:]\s*(.*?)(?:\s+[#;].*)?\s*$`)
}

// valueOn returns the value that a line sets, without any quotes around it.
func valueOn(line string, pattern *regexp.Regexp) (string, bool) {
	match := pattern.FindStringSubmatch(line)
	if match == nil {
		return "", false
	}
	return strings.Trim(match[1], `"'`), true
}
