package hostlist

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/textfile"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const maxFileSize = 64 << 20

// Read returns the hosts of a host file in order, each once. Its errors give the file's name and the line.
func Read(name string, r io.Reader) ([]string, error) {
	text, err := textfile.Read(r, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text = withoutComments(text)

	all := newCollection()
	previous := ""
	for i, line := range strings.Split(text, "\n") {
		if line == previous {
			continue // PBS repeats a host's line for each of its cores.
		}
		if err := all.addLine(line); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, i+1, err)
		}
		previous = line
	}
	if len(all.hosts) == 0 {
		return nil, fmt.Errorf("%s names no host", name)
	}
	return all.hosts, nil
}

// comment matches the usual comment after #, and Open MPI's after // and between /* and */.
// A /* with no end matches up to the end of the file.
var comment = regexp.MustCompile(`#.*|//.*|(?s:/\*.*?(?:\*/|\z))`)

// withoutComments keeps the line ends within comments, so that the lines keep their numbers.
// Of a comment that has no end it keeps the /*, for addLine to refuse.
func withoutComments(text string) string {
	if !strings.ContainsAny(text, "#/") {
		return text
	}
	return comment.ReplaceAllStringFunc(text, func(found string) string {
		body, isBlock := strings.CutPrefix(found, "/*")
		if isBlock && !strings.HasSuffix(body, "*/") {
			return "/*"
		}
		return " " + strings.Repeat("\n", strings.Count(found, "\n"))
	})
}

func (c *collection) addLine(line string) error {
	if strings.HasSuffix(line, "/*") {
		return errors.New("this comment has no */ to end it")
	}
	for _, pattern := range patternsIn(line) {
		if isCores(pattern) {
			return fmt.Errorf("%q is a number with no host before it: write a count after its host and a space", pattern)
		}
		if isSetting(pattern) {
			return fmt.Errorf("%.80q is a setting with no host before it", pattern)
		}
		hosts, err := c.add(pattern)
		if err != nil {
			return err
		}
		for _, host := range hosts {
			if _, err := query.Parse(host); err != nil {
				return err
			}
		}
	}
	return nil
}
