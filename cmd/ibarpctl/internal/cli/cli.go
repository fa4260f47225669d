// Package cli holds ibarpctl's commands, one to a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/devicelist"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/doctor"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An Env is everything outside the process that the commands use. Tests replace its parts.
type Env struct {
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Socket is the default of --socket. Without either, the first of UsualSockets that exists is used.
	Socket       string
	UsualSockets []string
	HostResolver func() (ask.Server, error)
	Machine      doctor.Machine
	// Process is where "env" finds what the site has set for NCCL and UCX.
	Process devicelist.Process
}

// ThisProcess returns the real Env.
func ThisProcess(version string) Env {
	return Env{
		Version: version,
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Socket:  os.Getenv(api.SocketVariable),
		// The second is where "make run" has its socket.
		UsualSockets: []string{api.DefaultSocket, "ibarp.sock"},
		HostResolver: func() (ask.Server, error) { return resolverOf(os.DirFS("/")) },
		Machine:      doctor.ThisMachine(),
		Process:      devicelist.ThisProcess(),
	}
}

// An app holds what all commands share during one run: the outputs, the common flags, and the way to the server.
type app struct {
	Env
	out *printer

	// These are the values of --json, --server and --zone.
	json         bool
	server, zone string
	// unservedZones has the zones that the user has been told are not the server's.
	unservedZones []string
}

// Run runs one command line, and returns its exit status.
func Run(ctx context.Context, env Env, args []string) int {
	a := &app{Env: env, out: &printer{w: env.Stdout}}
	root := rootCommand(a)
	if args == nil {
		args = []string{} // Given nil, cobra would read os.Args.
	}
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if a.out.err != nil {
		err = a.out.err
	}

	_, alreadyReported := errors.AsType[reportedError](err)
	if err != nil && !alreadyReported {
		a.reportError(command, err)
	}
	return int(statusOf(err))
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "ibarpctl",
		Short: "Inspect, check and control the ibarp server on this host",
		Long: `Inspect, check and control the ibarp server on this host.

A TARGET is a host name, an IP, a GUID or a GID, or a list such as node[001-512].
"lookup", "warm" and "history" also take a LID (703.lid) or a pool (kv.svc). The first two also
take a scope (node02.ib1.via).

Exit status:
  0  all is well
  1  the command found a fault, such as an unknown host or a failed check
  2  the command line is wrong, or the server refused the request
  3  the server cannot be reached
  4  the trouble may be temporary: try again`,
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
	socketUsage := fmt.Sprintf("the control socket's `path` (default: $%s, or else %s, or else ./ibarp.sock)",
		api.SocketVariable, api.DefaultSocket)
	flags.StringVar(&a.Socket, "socket", a.Socket, socketUsage)
	flags.BoolVar(&a.json, "json", false, "print JSON")
	mustSetUp(root.MarkPersistentFlagFilename("socket"))

	root.AddCommand(
		lookupCommand(a),
		warmCommand(a),
		railsCommand(a),
		envCommand(a),
		explainCommand(a),
		historyCommand(a),
		flapsCommand(a),
		healthCommand(a),
		statusCommand(a),
		cacheCommand(a),
		watchCommand(a),
		flushCommand(a),
		verifyCommand(a),
		doctorCommand(a),
		nssCommand(a),
		kernelCommand(a),
		publishCommand(a),
		poolsCommand(a),
		inventoryCommand(a),
		simCommand(a),
		manualCommand(),
	)
	return root
}

// mustSetUp checks the result of a call to cobra that can fail only if we have misspelt a flag's name.
func mustSetUp(err error) {
	if err != nil {
		panic(err)
	}
}

// warn writes one line to standard error.
func (a *app) warn(format string, args ...any) {
	stderr := printer{w: a.Stderr}
	stderr.line("ibarpctl: "+format, args...)
}

// reportError tells the user why a command has failed.
func (a *app) reportError(command *cobra.Command, err error) {
	switch {
	case errors.Is(err, context.Canceled):
		a.warn("interrupted")
	case api.CodeOf(err) != "" || a.out.err != nil:
		a.warn("%v", err)
	default:
		// The error is about the command line. Cobra's suggestions have several lines, which warn would escape.
		_, _ = fmt.Fprintf(a.Stderr, "ibarpctl: %v\nSee '%s --help'.\n", err, command.CommandPath())
	}
	if a.json {
		a.out.document(errorReport{Error: errorAsJSON(err)})
	}
}

// An errorReport is the JSON output of a command that has failed.
type errorReport struct {
	Error *api.Error `json:"error"`
}
