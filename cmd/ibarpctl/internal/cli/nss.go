package cli

import (
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/nss"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func nssCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "nss",
		Short: "Turn the NSS module on or off for this host's programs",
		Long: `Add the NSS module to the hosts line of /etc/nsswitch.conf, or remove it. Both
commands need root, can be repeated, and keep every other word of the file.

If the file is a link, or if authselect generates it, they change nothing. They then
say what to do instead, and the exit status is 1.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("give enable or disable") },
	}
	command.AddCommand(
		nssActionCommand(a, nss.Enable, "Add the NSS module to nsswitch.conf"),
		nssActionCommand(a, nss.Disable, "Remove the NSS module from nsswitch.conf"),
	)
	return command
}

func nssActionCommand(a *app, action nss.Action, summary string) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   string(action),
		Short: summary,
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return runNSS(a, action, file) },
	}
	command.Flags().StringVar(&file, "file", nss.SwitchPath, "edit the file at this `path`, such as one in a node's image")
	mustSetUp(command.MarkFlagFilename("file"))
	return command
}

func runNSS(a *app, action nss.Action, file string) error {
	result, err := nss.Edit(a.Machine.Root, file, action)
	if errors.Is(err, fs.ErrPermission) {
		return api.Errorf(api.BadRequest, "%v: run this as root", err)
	}
	if err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}

	if a.json {
		a.out.document(result)
	} else {
		printNSSResult(a, action, result)
	}
	if result.Problem != "" {
		return exitFinding.err()
	}
	return nil
}

func printNSSResult(a *app, action nss.Action, result nss.Result) {
	switch {
	case len(result.Steps) > 0:
		a.warn("%s. Run these commands instead:", result.Problem)
		for _, step := range result.Steps {
			a.out.line("%s", step)
		}
	case result.Problem != "":
		a.warn("%s", result.Problem)
	case result.Changed:
		a.out.line(`%sd the module: %s now has "hosts: %s"`, action, result.File, result.Hosts)
	default:
		a.out.line("the module is already %sd in %s", action, result.File)
	}
}
