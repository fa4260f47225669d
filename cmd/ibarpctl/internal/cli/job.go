package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
)

// This file reads the hosts of a job, for the commands warm, rails and env.

func addHostFileFlag(command *cobra.Command, file *string) {
	command.Flags().StringVarP(file, "file", "f", "", "read targets from a `file`, such as an MPI host file; - is standard input")
	mustSetUp(command.MarkFlagFilename("file"))
}

// jobHosts reads the hosts of a command line and of a host file, and finds the server
// to ask about them. It returns each host once. It asks the server up to limit questions at once.
func jobHosts(ctx context.Context, a *app, file string, lists []string, limit int) (dnsClient, []host, error) {
	hosts, err := readHosts(file, a.Stdin, lists)
	if err != nil {
		return dnsClient{}, nil, err
	}
	dns, err := newDNSClient(ctx, a, hosts[0])
	if err != nil {
		return dnsClient{}, nil, err
	}
	hosts, err = readListForms(ctx, dns, hosts, limit)
	if err != nil {
		return dnsClient{}, nil, err
	}
	if err := dropSiteDomains(ctx, a, dns, hosts); err != nil {
		return dnsClient{}, nil, err
	}
	if err := reread(ctx, dns, hosts, limit, readOtherAddress); err != nil {
		return dnsClient{}, nil, err
	}
	return dns, distinct(hosts, func(h host) string { return h.DNSName(dns.zone) }), nil
}

func readHosts(file string, stdin io.Reader, lists []string) ([]host, error) {
	fromFile, err := readHostFile(file, stdin)
	if err != nil {
		return nil, err
	}
	fromArgs, err := hostlist.Expand(lists...)
	if err != nil {
		return nil, err
	}
	return parseTargets(append(fromArgs, fromFile...))
}

func readHostFile(path string, stdin io.Reader) ([]string, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return hostlist.Read("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return hostlist.Read(path, file)
}

// dropSiteDomains turns node02.cluster.example into node02, unless ibarp serves that
// domain. Launchers write names in the site's own domain.
func dropSiteDomains(ctx context.Context, a *app, dns dnsClient, hosts []host) error {
	isServed := map[string]bool{"": true, dns.zone: true}
	shortened := map[string]host{}
	for i, h := range hosts {
		if h.Name == "" {
			continue
		}
		served, asked := isServed[h.Zone]
		if !asked {
			var err error
			served, err = dns.server.IsIbarpZone(ctx, h.Zone)
			if err != nil {
				return err
			}
			isServed[h.Zone] = served
			if !served {
				a.warn("%s is not one of ibarp's zones; asking under %s", h.Zone, dns.zone)
			}
		}
		if served {
			continue
		}
		other, taken := shortened[h.Name]
		if taken && other.Zone != h.Zone {
			return fmt.Errorf("%s and %s would both be %s.%s: name them as ibarp does", other.text, h.text, h.Name, dns.zone)
		}
		shortened[h.Name] = h
		hosts[i].Zone = ""
	}
	return nil
}
