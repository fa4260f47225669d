package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"

	"github.com/coredns/caddy"

	"github.com/ibarp/coredns-ibarp/plugin"
)

var checkOnly = flag.Bool("check", false, "Check the Corefile and its inventory files, open no socket or device, and exit with 0 or 1")

// runCheck checks the Corefile that CoreDNS's flag -conf names, and returns the exit status.
func runCheck() int {
	path := cmp.Or(flag.Lookup("conf").Value.String(), caddy.DefaultConfigFile)
	contents, err := os.ReadFile(path)
	if err == nil && flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q: name the Corefile with -conf", flag.Arg(0))
	}
	if err == nil {
		err = plugin.Check(caddy.CaddyfileInput{Contents: contents, Filepath: path, ServerTypeName: "dns"})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Println(path, "is valid")
	return 0
}
