package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manualCommand prints the manual page that the packages install. It is made from the
// help texts, so the two cannot differ.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the manual page, in roff",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			_, err := io.WriteString(c.OutOrStdout(), manualOf(c.Root()))
			return err
		},
	}
}

func manualOf(root *cobra.Command) string {
	var page manual
	page.macro(`.TH IBARPCTL 1 "" ibarp`)
	page.macro(".SH NAME")
	summary := strings.ToLower(root.Short[:1]) + root.Short[1:]
	page.text(root.Name() + " - " + summary)
	page.macro(".SH SYNOPSIS")
	page.text(root.Name() + " COMMAND [flags]")
	page.macro(".SH DESCRIPTION")
	page.describe(root)
	page.macro(".SH COMMANDS")
	page.commandsUnder(root)
	page.macro(".SH SEE ALSO")
	page.text("ibarp-coredns(8), libnss_ibarp(8), /usr/share/doc/ibarp/docs/reference/ibarpctl.md")
	return page.String()
}

// A manual is a page in roff.
type manual struct{ strings.Builder }

func (m *manual) macro(line string) { m.WriteString(line + "\n") }

var indentedLine = regexp.MustCompile(`(?m)^[ \t]`)

var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`)

// text starts each line with a character of no width, so that roff takes no line for a macro.
func (m *manual) text(lines string) {
	for line := range strings.SplitSeq(lines, "\n") {
		m.WriteString(`\&` + roffEscapes.Replace(line) + "\n")
	}
}

func (m *manual) commandsUnder(parent *cobra.Command) {
	if parent.Name() == "completion" {
		return // The packages install each shell's script, so the page need not explain how to.
	}
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() {
			m.macro(".SS " + roffEscapes.Replace(command.UseLine()))
			m.describe(command)
			m.commandsUnder(command)
		}
	}
}

func (m *manual) describe(command *cobra.Command) {
	description := cmp.Or(command.Long, command.Short)
	paragraphs := strings.Split(strings.TrimSpace(description), "\n\n")
	if command.Example != "" {
		paragraphs = append(paragraphs, "Examples:\n"+command.Example)
	}
	for i, paragraph := range paragraphs {
		if i > 0 {
			m.macro(".PP")
		}
		m.paragraph(paragraph)
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			m.flag(flag)
		}
	})
}

// paragraph lets roff fill the text, unless it has indented lines, whose layout must stay.
func (m *manual) paragraph(text string) {
	if !indentedLine.MatchString(text) {
		m.text(text)
		return
	}
	m.macro(".nf")
	m.text(text)
	m.macro(".fi")
}

func (m *manual) flag(flag *pflag.Flag) {
	value, usage := pflag.UnquoteUsage(flag)
	name := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	zeroValues := []string{"", "0", "0s", "false", "[]"}
	if !slices.Contains(zeroValues, flag.DefValue) {
		usage += fmt.Sprintf(" (default %s)", flag.DefValue)
	}
	m.macro(".TP")
	m.macro(".B " + roffEscapes.Replace(name))
	m.text(usage)
}
