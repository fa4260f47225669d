package plugin

import (
	"fmt"
	"sync/atomic"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"

	"github.com/ibarp/coredns-ibarp/plugin/daemon"
)

// lastInstance is that of the Corefile which was read last. CoreDNS gives whoever checks a Corefile no other way to it.
var lastInstance atomic.Pointer[instance]

// Check reads a Corefile and its inventory files as a start would, and returns the first
// fault in them. It opens no socket and no device, so it is not for a process that also serves.
func Check(corefile caddy.Input) error {
	lastInstance.Store(nil)
	if err := caddy.ValidateAndExecuteDirectives(corefile, nil, true); err != nil {
		return err
	}
	in := lastInstance.Load()
	if in == nil {
		return fmt.Errorf("%s has no %s directive", corefile.Path(), pluginName)
	}
	// This finds zones that are defined twice, and builds the chains of plugins. A server opens its socket only later.
	if _, err := in.controller.Context().MakeServers(); err != nil {
		return err
	}
	if err := in.checkChains(); err != nil {
		return plugin.Error(pluginName, err)
	}
	if err := daemon.Check(in.shared); err != nil {
		return plugin.Error(pluginName, in.addPlace(err))
	}
	return nil
}

// checkChains finds the faults that show only once CoreDNS has read all of the Corefile.
func (in *instance) checkChains() error {
	for _, b := range in.blocks {
		if err := b.refuseCache(); err != nil {
			return err
		}
	}
	return nil
}
