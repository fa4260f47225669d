package plugin

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"unicode"

	clog "github.com/coredns/coredns/plugin/pkg/log"

	"github.com/ibarp/coredns-ibarp/internal/logqueue"
)

var log = clog.NewWithPlugin(pluginName)

// logQueue holds messages on their way to the log, so that a blocked log never holds up a lookup.
var logQueue logqueue.Queue

// A logHandler writes slog messages, which ibarp's other packages use, to CoreDNS's log.
type logHandler struct {
	// attrs is the text of the attributes that every message has.
	attrs string
	// group is put before each key. It is empty, or ends in a dot.
	group string
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || clog.D.Value()
}

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	text := r.Message + h.attrs
	for attr := range r.Attrs {
		text += formatAttr(h.group, attr)
	}
	write := writerFor(r.Level)
	for line := range strings.SplitSeq(text, "\n") {
		write(strings.Map(printable, line))
	}
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.attrs += formatAttr(h.group, attr)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	if name != "" {
		h.group += name + "."
	}
	return h
}

func writerFor(level slog.Level) func(...any) {
	switch {
	case level >= slog.LevelError:
		return log.Error
	case level >= slog.LevelWarn:
		return log.Warning
	case level >= slog.LevelInfo:
		return log.Info
	}
	return log.Debug
}

// formatAttr returns " key=value". It quotes the value only if that would otherwise be ambiguous.
func formatAttr(group string, attr slog.Attr) string {
	value := attr.Value.Resolve().String()
	quoted := strconv.Quote(value)
	hasSeparatorOrEscape := strings.ContainsAny(quoted, ` =\`)
	if value == "" || hasSeparatorOrEscape {
		value = quoted
	}
	return " " + group + attr.Key + "=" + value
}

// printable replaces a control character, so that text from a file or the fabric cannot send commands to a terminal.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}
