package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// printable replaces each control character by its escape, and each invalid byte by U+FFFD.
func printable(s string) string {
	isUnusual := func(r rune) bool { return r < ' ' || r > '~' }
	if !strings.ContainsFunc(s, isUnusual) {
		return s
	}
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

// known returns a value as text, or "" for the zero value, which stands for an unknown one.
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

// counted gives "1 node" and "2 nodes".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// brief rounds a duration to two or three digits.
func brief(s api.Seconds) time.Duration {
	d := s.Duration()
	switch {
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
