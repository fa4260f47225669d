// Ibarpctl inspects, checks and steers the ibarp on this host. See docs/ibarpctl.md.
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
	context.AfterFunc(ctx, stop) // a second signal kills at once
	os.Exit(cli.Run(ctx, cli.ThisProcess(version), os.Args[1:]))
}
