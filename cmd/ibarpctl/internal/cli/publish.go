package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type publishOptions struct {
	iface     string
	port      uint16
	qpn, qkey string
}

func publishCommand(a *app) *cobra.Command {
	var o publishOptions
	command := &cobra.Command{
		Use:   "publish NAME (--port N | --qpn HEX --qkey HEX --interface NAME)",
		Short: "Offer a service to peers for as long as this command runs",
		Long: `Offer a service to peers, as _NAME._rdma under this host's name, for as long as
this command runs. Give a port for rdma_cm, or a QPN and Q_Key for datagrams.
A port is offered only while something listens on it, if the kernel shows that.

If the server restarts, the command waits for it and publishes the service again.`,
		Example: "  ibarpctl publish kv --port 7471\n  ibarpctl publish beacon --qpn 0x123 --qkey 0x11111111 --interface ib0",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			name := strings.ToLower(args[0])
			return untilInterrupted(runPublish(c.Context(), a, name, o))
		},
	}
	flags := command.Flags()
	flags.Uint16Var(&o.port, "port", 0, "the `port` at which the application listens with rdma_cm")
	flags.StringVar(&o.qpn, "qpn", "", "the number of the application's datagram queue pair, in `hex`")
	flags.StringVar(&o.qkey, "qkey", "", "that queue pair's Q_Key, in `hex`")
	flags.StringVarP(&o.iface, "interface", "i", "", "the `name` of the service's interface (default with --port: all interfaces)")
	command.MarkFlagsOneRequired("port", "qpn")
	command.MarkFlagsMutuallyExclusive("port", "qpn")
	command.MarkFlagsRequiredTogether("qpn", "qkey")
	mustSetUp(command.RegisterFlagCompletionFunc("interface", a.completeInterfaces))
	return command
}

// service checks the options, and returns the service that they describe.
func (o publishOptions) service(name string) (api.Service, error) {
	if _, err := query.ServiceName(name, ""); err != nil {
		return api.Service{}, err
	}
	if o.qpn == "" {
		return api.Service{Name: name, Port: o.port}, nil
	}
	if o.iface == "" {
		return api.Service{}, errors.New("--qpn needs --interface, because a queue pair is on one port")
	}
	qpn, err := hw.ParseQPN(o.qpn)
	if err != nil {
		return api.Service{}, err
	}
	qkey, err := hw.ParseQKey(o.qkey)
	if err != nil {
		return api.Service{}, err
	}
	return api.Service{Name: name, QPN: qpn, QKey: qkey}, nil
}

type publishReport struct {
	Published string `json:"published"`
}

func runPublish(ctx context.Context, a *app, name string, o publishOptions) error {
	service, err := o.service(name)
	if err != nil {
		return err
	}
	status, err := a.fetchStatus(ctx)
	if err != nil {
		return err
	}
	publisher, err := api.Publish(ctx, a.socket(), service, o.iface)
	if err != nil {
		return err
	}

	ctx, withdraw := context.WithCancel(ctx)
	defer withdraw()
	report := publishReport{Published: publishedName(name, status)}
	if a.json {
		a.out.streamed(report)
	} else {
		a.out.line("published %s until this command ends", report.Published)
	}
	if a.out.err != nil {
		withdraw()
	}
	return publisher.Keep(ctx, func(lapse error) {
		if lapse != nil {
			a.warn("%s is not published for now: %v", name, lapse)
		} else {
			a.warn("%s is published again", name)
		}
	})
}

// publishedName returns the DNS name under which peers find a service of this host.
func publishedName(service string, status api.Status) string {
	var self query.Reference
	if status.Engine != nil {
		self.Name = status.Engine.Name
		if self.Name == "" {
			self.GUID = status.Engine.GUID
		}
	}
	name, _ := query.ServiceName(service, self.DNSName(status.Zone)) // The caller has checked the service's name.
	return strings.TrimSuffix(name, ".")
}

// completeInterfaces offers the names of the server's interfaces to the shell.
func (a *app) completeInterfaces(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	status, err := a.fetchStatus(command.Context())
	if err == nil && status.Engine != nil {
		for _, i := range status.Engine.Interfaces {
			names = append(names, i.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
