package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/kernelopts"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func kernelCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "kernel",
		Short: "Turn kernel_arp and kernel_paths on or off on a packaged host",
		Long: `Turn the options kernel_arp and kernel_paths on or off. With them, ibarp answers the kernel's
own questions, so a program that connects by IP causes no broadcast and no query of the SA.

Both commands edit /etc/ibarp/Corefile, grant or take back CAP_NET_ADMIN in a drop-in of the
unit, and restart the service if it runs. They need root, and can be repeated.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("give enable or disable") },
	}
	command.AddCommand(
		kernelActionCommand(a, "enable", "Have ibarp answer the kernel's questions", true),
		kernelActionCommand(a, "disable", "Leave the kernel to ask for itself", false),
	)
	return command
}

func kernelActionCommand(a *app, name, summary string, on bool) *cobra.Command {
	var root string
	command := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return runKernel(c.Context(), a, root, on) },
	}
	command.Flags().StringVar(&root, "root", "/", "change the files under this `folder`, such as a node's image, and restart nothing")
	mustSetUp(command.MarkFlagDirname("root"))
	return command
}

// A kernelReport is the JSON output of "kernel".
type kernelReport struct {
	Enabled bool     `json:"enabled"`
	Changed []string `json:"changed,omitempty"`
}

func runKernel(ctx context.Context, a *app, root string, on bool) error {
	changed, err := kernelopts.Set(root, on)
	if errors.Is(err, fs.ErrPermission) {
		return api.Errorf(api.BadRequest, "%v: run this as root", err)
	}
	if err == nil && len(changed) > 0 && filepath.Clean(root) == "/" {
		err = restartService(ctx)
	}
	if err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}

	state := "off"
	if on {
		state = "on"
	}
	switch {
	case a.json:
		a.out.document(kernelReport{Enabled: on, Changed: changed})
	case len(changed) == 0:
		a.out.line("kernel_arp and kernel_paths are already %s", state)
	default:
		a.out.line("turned kernel_arp and kernel_paths %s, in %s", state, strings.Join(changed, " and "))
	}
	return nil
}

func restartService(ctx context.Context) error {
	for _, args := range [][]string{{"daemon-reload"}, {"try-restart", "ibarp.service"}} {
		output, err := exec.CommandContext(ctx, "systemctl", args...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("the files have changed, but `systemctl %s` failed: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(output))
		}
	}
	return nil
}
