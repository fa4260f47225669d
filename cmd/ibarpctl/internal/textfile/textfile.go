// Package textfile reads the small text files that people give to ibarpctl.
package textfile

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns a file's text as UTF-8, with "\n" for every line ending. It decodes a file
// that starts with a byte-order mark. It fails if the file has more than maxSize bytes.
func Read(r io.Reader, maxSize int64) (string, error) {
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", err
	}
	if limited.N == 0 {
		return "", fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	return lineEnds.Replace(string(text)), nil
}
