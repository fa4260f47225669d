package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manualCommand gives the packages a manual page that cannot differ from the help.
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
	page.text(root.Name() + " - " + strings.ToLower(root.Short[:1]) + root.Short[1:])
	page.macro(".SH SYNOPSIS")
	page.text(root.Name() + " COMMAND [flags]")
	page.macro(".SH DESCRIPTION")
	page.describe(root)
	page.macro(".SH COMMANDS")
	page.commandsUnder(root)
	page.macro(".SH SEE ALSO")
	page.text("ibarp-coredns(8), libnss_ibarp(8), /usr/share/doc/ibarp/docs/ibarpctl.md")
	return page.String()
}

type manual struct{ strings.Builder }

func (m *manual) macro(line string) { m.WriteString(line + "\n") }

var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`)

// text starts each line with a character of no width, so that none is taken for a macro.
func (m *manual) text(lines string) {
	for line := range strings.SplitSeq(lines, "\n") {
		m.WriteString(`\&` + roffEscapes.Replace(line) + "\n")
	}
}

func (m *manual) commandsUnder(parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() && parent.Name() != "completion" { // the packages install each shell's script
			m.macro(".SS " + roffEscapes.Replace(command.UseLine()))
			m.describe(command)
			m.commandsUnder(command)
		}
	}
}

func (m *manual) describe(command *cobra.Command) {
	paragraphs := strings.Split(strings.TrimSpace(cmp.Or(command.Long, command.Short)), "\n\n")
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

// paragraph keeps the layout of one that has indented lines.
func (m *manual) paragraph(text string) {
	if lines := "\n" + text; strings.Contains(lines, "\n ") || strings.Contains(lines, "\n\t") {
		m.macro(".nf")
		defer m.macro(".fi")
	}
	m.text(text)
}

func (m *manual) flag(flag *pflag.Flag) {
	value, usage := pflag.UnquoteUsage(flag)
	name := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	switch flag.DefValue {
	case "", "0", "0s", "false", "[]":
	default:
		usage += fmt.Sprintf(" (default %s)", flag.DefValue)
	}
	m.macro(".TP")
	m.macro(".B " + roffEscapes.Replace(name))
	m.text(usage)
}
