package cli

import (
	"cmp"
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

func (a *app) publishCommand() *cobra.Command {
	var o publishOptions
	command := &cobra.Command{
		Use:   "publish NAME (--port N | --qpn HEX --qkey HEX --interface NAME)",
		Short: "Offer a service to peers for as long as this command runs",
		Long: `Offer a service to peers, as _NAME._rdma under this host's name, for as long as
this command runs. It has a port for rdma_cm, or a QPN and Q_Key for datagrams.`,
		Example: "  ibarpctl publish kv --port 7471\n  ibarpctl publish beacon --qpn 0x123 --qkey 0x11111111 --interface ib0",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			return untilInterrupted(a.publish(c.Context(), strings.ToLower(args[0]), o))
		},
	}
	flags := command.Flags()
	flags.Uint16Var(&o.port, "port", 0, "the `port` at which the application listens with rdma_cm")
	flags.StringVar(&o.qpn, "qpn", "", "the number of its datagram queue pair, in `hex`")
	flags.StringVar(&o.qkey, "qkey", "", "that queue pair's Q_Key, in `hex`")
	flags.StringVarP(&o.iface, "interface", "i", "", "the `name` of the interface that it is on (default for a port: all)")
	command.MarkFlagsOneRequired("port", "qpn")
	command.MarkFlagsMutuallyExclusive("port", "qpn")
	command.MarkFlagsRequiredTogether("qpn", "qkey")
	mustSetUp(command.RegisterFlagCompletionFunc("interface", a.completeInterfaces))
	return command
}

func (o publishOptions) service(name string) (api.Service, error) {
	service := api.Service{Name: name, Port: o.port}
	if _, err := query.ServiceName(name, ""); err != nil || o.qpn == "" {
		return service, err
	}
	if o.iface == "" {
		return service, errors.New("--qpn needs --interface, because a queue pair is on one port")
	}
	var qpnErr, qkeyErr error
	service.QPN, qpnErr = hw.ParseQPN(o.qpn)
	service.QKey, qkeyErr = hw.ParseQKey(o.qkey)
	return service, cmp.Or(qpnErr, qkeyErr)
}

func (a *app) publish(ctx context.Context, name string, o publishOptions) error {
	service, err := o.service(name)
	if err != nil {
		return err
	}
	status, err := a.fetchStatus(ctx)
	if err != nil {
		return err
	}
	return api.Call(ctx, a.socket(), api.Request{Op: api.OpPublish, Service: service, Interface: o.iface}, func(reply api.Reply) error {
		if reply.Holding {
			a.printPublished(name, status)
		}
		return a.out.err
	})
}

func (a *app) printPublished(service string, status api.Status) {
	var self query.Reference
	if e := status.Engine; e != nil && e.Name != "" {
		self.Name = e.Name
	} else if e != nil {
		self.GUID = e.GUID
	}
	name, _ := query.ServiceName(service, self.DNSName(status.Zone)) // publish has checked it
	name = strings.TrimSuffix(name, ".")
	if a.json {
		a.out.streamed(map[string]string{"published": name})
	} else {
		a.out.line("published %s until this command ends", name)
	}
}

func (a *app) completeInterfaces(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if status, err := a.fetchStatus(command.Context()); err == nil && status.Engine != nil {
		for _, i := range status.Engine.Interfaces {
			names = append(names, i.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
