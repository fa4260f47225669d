package hostlist

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

const maxFileSize = 64 << 20

// Read returns the hosts of a host file in order, each once. Its errors give the file's name and the line.
func Read(name string, r io.Reader) ([]string, error) {
	limited := &io.LimitedReader{R: r, N: maxFileSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case limited.N == 0:
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxFileSize>>20)
	}
	all, previous := newCollection(), ""
	for i, line := range lines(string(text)) {
		if line, _, _ = strings.Cut(line, "#"); line == previous {
			continue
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

func (c *collection) addLine(line string) error {
	for _, pattern := range patternsIn(line) {
		switch {
		case isCores(pattern):
			return fmt.Errorf("%q is a number with no host before it: write a count after its host and a space", pattern)
		case isSetting(pattern):
			return fmt.Errorf("%.80q is a setting with no host before it", pattern)
		}
		hosts, err := c.add(pattern)
		for i := 0; err == nil && i < len(hosts); i++ {
			_, err = query.Parse(hosts[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
