package cli

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type publishOptions struct {
	iface     string
	port      int
	qpn, qkey string
}

func publishCommand(a *app) *cobra.Command {
	var o publishOptions
	command := &cobra.Command{
		Use:   "publish NAME (--port N | --qpn HEX --qkey HEX --interface NAME) [-- COMMAND...]",
		Short: "Offer a service to peers for as long as a program runs",
		Long: `Offer a service to peers, as _NAME._rdma under this host's name and as a member of the
pool NAME.svc. Give a port for rdma_cm, or a QPN and Q_Key for datagrams.

With a COMMAND, ibarpctl runs it, and publishes the service for as long as it lives. It passes
signals on to the command, and exits with the command's status. Without one, the service lasts
until ibarpctl is interrupted.

A port is offered only while something listens on it, if the kernel shows that.
If the server restarts, ibarpctl waits for it and publishes the service again.`,
		Example: "  ibarpctl publish kv --port 7471 -- rping -s -P -p 7471\n  ibarpctl publish beacon --qpn 0x123 --qkey 0x11111111 --interface ib0",
		Args:    checkPublishArgs,
		RunE: func(c *cobra.Command, args []string) error {
			name := strings.ToLower(args[0])
			return runPublish(c.Context(), a, name, o, args[1:])
		},
	}
	flags := command.Flags()
	flags.IntVar(&o.port, "port", 0, "the `port` at which the application listens with rdma_cm")
	flags.StringVar(&o.qpn, "qpn", "", "the number of the application's datagram queue pair, in `hex`")
	flags.StringVar(&o.qkey, "qkey", "", "that queue pair's Q_Key, in `hex`")
	flags.StringVarP(&o.iface, "interface", "i", "", "the `name` of the service's interface (default with --port: all interfaces)")
	command.MarkFlagsMutuallyExclusive("port", "qpn")
	command.MarkFlagsRequiredTogether("qpn", "qkey")
	mustSetUp(command.RegisterFlagCompletionFunc("interface", a.completeInterfaces))
	return command
}

func checkPublishArgs(c *cobra.Command, args []string) error {
	hasOnlyName := len(args) == 1 && c.ArgsLenAtDash() < 0
	hasCommand := len(args) > 1 && c.ArgsLenAtDash() == 1
	if !hasOnlyName && !hasCommand {
		return errors.New(`give one NAME and its --port, and put any command after "--"`)
	}
	return nil
}

// service checks the options, and returns the service that they describe.
func (o publishOptions) service(name string) (api.Service, error) {
	if _, err := query.ServiceName(name, ""); err != nil {
		return api.Service{}, err
	}
	if o.qpn == "" && (o.port < 1 || o.port > math.MaxUint16) {
		return api.Service{}, errors.New("give --port with a number from 1 to 65535, or else --qpn")
	}
	if o.qpn == "" {
		return api.Service{Name: name, Port: uint16(o.port)}, nil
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

func runPublish(ctx context.Context, a *app, name string, o publishOptions, command []string) error {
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
	report := publishReport{Published: publishedName(name, status)}
	keep := func(ctx context.Context) error {
		return publisher.Keep(ctx, func(lapse error) { a.reportLapse(name, lapse) })
	}
	if len(command) > 0 {
		return a.publishDuring(ctx, command, keep).err()
	}

	ctx, withdraw := context.WithCancel(ctx)
	defer withdraw()
	if a.json {
		a.out.streamed(report)
	} else {
		a.out.line("published %s until this command ends, as a member of %s.svc", report.Published, name)
	}
	if a.out.err != nil {
		withdraw()
	}
	return keep(ctx)
}

// publishDuring keeps a service published while a command runs. Standard output is left to the command.
func (a *app) publishDuring(ctx context.Context, command []string, keep func(context.Context) error) exitStatus {
	// A signal is for the command, which may take its time to end.
	ctx, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	var keeping sync.WaitGroup
	keeping.Go(func() {
		if err := keep(ctx); err != nil {
			a.warn("the command goes on, but its service is no longer published: %v", err)
		}
	})
	status := a.runChild(command)
	withdraw()
	keeping.Wait()
	return status
}

func (a *app) reportLapse(name string, lapse error) {
	if lapse != nil {
		a.warn("%s is not published for now: %v", name, lapse)
	} else {
		a.warn("%s is published again", name)
	}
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
