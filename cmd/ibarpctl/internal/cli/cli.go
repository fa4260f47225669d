// Package cli holds ibarpctl's commands, one to a file.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An Env is everything outside that the commands touch.
type Env struct {
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Socket is the default of --socket. Without either, the first of UsualSockets that exists is used.
	Socket       string
	UsualSockets []string
	HostResolver func() (ask.Server, error)
	Machine      doctor.Machine
}

// ThisProcess returns the real Env.
func ThisProcess(version string) Env {
	return Env{
		Version: version, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Socket: os.Getenv(api.SocketVariable),
		// The second is where "make run" has its socket.
		UsualSockets: []string{api.DefaultSocket, "ibarp.sock"},
		HostResolver: func() (ask.Server, error) { return resolverOf(os.DirFS("/")) },
		Machine:      doctor.ThisMachine(),
	}
}

// An app is one run of the tool.
type app struct {
	Env
	out *printer

	json         bool
	server, zone string
}

// Run runs one command line, and returns its exit status.
func Run(ctx context.Context, env Env, args []string) int {
	a := &app{Env: env, out: &printer{w: env.Stdout}}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	command, err := root.ExecuteContextC(ctx)

	err = cmp.Or(a.out.err, err)
	status := statusOf(err)
	if _, reported := errors.AsType[reportedError](err); err != nil && !reported {
		a.complain(command, err)
	}
	return int(status)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ibarpctl",
		Short: "Inspect, check and steer the ibarp on this host",
		Long: `Inspect, check and steer the ibarp on this host.

A TARGET is a host name, an IP, a GUID or a GID, or a list such as node[001-512].
"lookup" also takes 703.lid, kv.svc and scopes, as in node02.ib1.via.

Exit status:
  0  all is well
  1  a finding: no such host, a difference, a failed check
  2  a wrong command line, or a request that the server refuses
  3  no server
  4  trouble that may pass: try again`,
		Example:       "  ibarpctl doctor\n  ibarpctl lookup node02\n  ibarpctl warm 'node[001-512]'",
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	flags := root.PersistentFlags()
	flags.StringVar(&a.Socket, "socket", a.Socket, "the control socket's `path` ($"+api.SocketVariable+"; else "+api.DefaultSocket+", else ./ibarp.sock)")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	mustSetUp(root.MarkPersistentFlagFilename("socket"))

	root.AddCommand(
		a.lookupCommand(), a.warmCommand(), a.statusCommand(), a.cacheCommand(), a.watchCommand(),
		a.flushCommand(), a.verifyCommand(), a.doctorCommand(), a.publishCommand(), a.inventoryCommand(),
		railsCommand(a), envCommand(a), explainCommand(a),
	)
	root.AddCommand(manualCommand())
	return root
}

// mustSetUp is for cobra's calls that fail only on a misspelt flag.
func mustSetUp(err error) {
	if err != nil {
		panic(err)
	}
}

func (a *app) complain(command *cobra.Command, err error) {
	stderr := printer{w: a.Stderr}
	switch {
	case errors.Is(err, context.Canceled):
		stderr.line("ibarpctl: interrupted")
	case api.CodeOf(err) != "" || a.out.err != nil:
		stderr.line("ibarpctl: %v", err)
	default: // cobra's and our own about the command line, which may have several lines
		_, _ = fmt.Fprintf(a.Stderr, "ibarpctl: %v\nSee '%s --help'.\n", err, command.CommandPath())
	}
	if a.json {
		a.out.document(struct {
			Error *api.Error `json:"error"`
		}{errorDocument(err)})
	}
}
