package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A printer writes a command's output, and keeps its first error. Its lines and
// tables escape control characters, so text from the fabric cannot control a terminal.
type printer struct {
	w       io.Writer
	err     error
	started bool
}

func (p *printer) write(b []byte) {
	p.started = true
	if p.err == nil {
		_, p.err = p.w.Write(b)
	}
}

// Write lets a buffer write to the printer.
func (p *printer) Write(b []byte) (int, error) {
	p.write(b)
	return len(b), p.err
}

func (p *printer) line(format string, args ...any) {
	text := printable(fmt.Sprintf(format, args...))
	p.write([]byte(text + "\n"))
}

// paragraph prints an empty line, unless nothing has been printed yet.
func (p *printer) paragraph() {
	if p.started {
		p.line("")
	}
}

// document prints a value as indented JSON.
func (p *printer) document(v any) { p.encode(v, "  ") }

// streamed prints a value as JSON on one line, for a command that prints many.
func (p *printer) streamed(v any) { p.encode(v, "") }

func (p *printer) encode(v any, indent string) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(v)
	p.err = cmp.Or(p.err, err)
	p.write(b.Bytes())
}

// A table is rows of cells. An empty cell is printed as "-", so that awk counts the columns right.
type table struct{ text strings.Builder }

// newTable takes the headings with spaces between them, or "" for a table that has none.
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
	// Neither call can fail, since both write to a buffer.
	_, _ = io.WriteString(aligner, t.text.String())
	_ = aligner.Flush()
	p.write(b.Bytes())
}
