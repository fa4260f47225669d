package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A printer writes a command's output, and keeps its first error. Text from the
// fabric cannot steer a terminal through it.
type printer struct {
	w       io.Writer
	err     error
	started bool
}

func (p *printer) write(b []byte) {
	if p.started = true; p.err == nil {
		_, p.err = p.w.Write(b)
	}
}

func (p *printer) line(format string, args ...any) {
	p.write([]byte(printable(fmt.Sprintf(format, args...)) + "\n"))
}

// paragraph sets what follows apart from what came before.
func (p *printer) paragraph() {
	if p.started {
		p.line("")
	}
}

// document prints JSON, indented for people. A stream has one on each line instead.
func (p *printer) document(v any) { p.encode(v, "  ") }

func (p *printer) streamed(v any) { p.encode(v, "") }

func (p *printer) encode(v any, indent string) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	p.err = cmp.Or(p.err, encoder.Encode(v))
	p.write(b.Bytes())
}

// A table has a value in every cell, so that awk counts its columns right.
type table struct{ text strings.Builder }

func newTable(headings string) *table {
	t := new(table)
	if headings != "" {
		t.text.WriteString(strings.Join(strings.Fields(headings), "\t") + "\n")
	}
	return t
}

func (t *table) add(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(printable(fmt.Sprint(cell)), "-")
	}
	t.text.WriteString(strings.Join(texts, "\t") + "\n")
}

func (p *printer) table(t *table) {
	var b bytes.Buffer
	aligner := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(aligner, t.text.String())
	p.err = cmp.Or(p.err, err, aligner.Flush())
	p.write(b.Bytes())
}

// printable replaces each control character, and each byte that is no character, by its escape.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// known gives no text for a zero, which stands for an unknown value.
func known[T comparable](v T) string {
	var unknown T
	if v == unknown {
		return ""
	}
	return fmt.Sprint(v)
}

func commas[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ",")
}

func either(condition bool, ifSo, ifNot string) string {
	if condition {
		return ifSo
	}
	return ifNot
}

// counted gives "1 node" and "2 nodes".
func counted(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, either(n == 1, "", "s"))
}

// brief rounds a duration to what a person wants to read.
func brief(s api.Seconds) time.Duration {
	switch d := s.Duration(); {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	case d >= time.Millisecond:
		return d.Round(time.Millisecond)
	default:
		return d.Round(time.Microsecond)
	}
}
