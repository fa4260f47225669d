package doctor

import (
	"context"
	"io/fs"
	"os"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
)

// A Machine gives what can be learned about a host without asking a server. Tests replace its parts.
type Machine struct {
	Interfaces     func() ([]hw.Interface, error)
	Ports          func() ([]hw.Port, error)
	CheckRawAccess func() error
	QueryPath      func(context.Context, hw.PathQuery) (hw.Path, error)
	IbacmRunning   func() bool
	CheckSubnets   func() ([]linux.SubnetCheck, error)
	ReceiveBuffer  func() (granted, wanted int)
	BoundListeners func() ([]linux.Listener, error)
	// Root holds /proc and /sys.
	Root fs.FS
}

// ThisMachine returns the Machine that this process runs on.
func ThisMachine() Machine {
	return Machine{
		Interfaces:     linux.Interfaces,
		Ports:          linux.Ports,
		CheckRawAccess: linux.CheckRawAccess,
		QueryPath:      linux.QueryPath,
		IbacmRunning:   ibacmRunning,
		CheckSubnets:   linux.CheckSubnets,
		ReceiveBuffer:  linux.ReceiveBuffer,
		BoundListeners: linux.BoundListeners,
		Root:           os.DirFS("/"),
	}
}

func ibacmRunning() bool {
	_, err := os.Stat("/run/ibacm-unix.sock")
	return err == nil
}
