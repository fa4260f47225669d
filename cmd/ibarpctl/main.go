// Ibarpctl inspects, checks and controls the ibarp server on this host. See docs/reference/ibarpctl.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/cli"
)

// version is set by the linker.
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal ends the command cleanly. A second one then kills the process at once.
	context.AfterFunc(ctx, stop)
	status := cli.Run(ctx, cli.ThisProcess(version), os.Args[1:])
	os.Exit(status)
}
