package doctor

func (f *Facts) server() Finding {
	switch {
	case f.ServerErr != nil:
		return found(Fail, "%v", f.ServerErr).
			fix("start the server (systemctl start ibarp) with a control line in its Corefile, " +
				"and be in the socket's group; or give --socket")
	case f.Status.Engine == nil:
		return found(OK, `it answers at %s, from files alone ("interfaces none")`, f.Socket)
	case f.Status.Engine.NotReady != "":
		return found(Fail, "it answers at %s, but is not ready: %s", f.Socket, f.Status.Engine.NotReady).
			fix("see the checks below, and the server's log")
	case f.Simulated():
		return found(OK, "it answers at %s; its fabric is simulated, and the checks below are about that fabric", f.Socket)
	}
	return found(OK, "it answers at %s", f.Socket)
}

func (f *Facts) capabilities() Finding {
	switch {
	case f.Simulated():
		return found(Skip, "a simulated fabric needs none")
	case f.Status != nil && len(f.Interfaces) == 0:
		return found(Skip, "the server has had no interface to open")
	case f.Status != nil:
		return found(OK, "the server has opened its interfaces, so it has CAP_NET_RAW")
	case f.RawAccessErr != nil:
		return found(Warn, "this user lacks CAP_NET_RAW, which the server needs for ARP").
			fix("give its unit AmbientCapabilities=CAP_NET_RAW, or run setcap cap_net_raw+ep on its binary")
	}
	return found(OK, "this user has CAP_NET_RAW")
}

// noInterface says why the host has no IPoIB interface.
func (f *Facts) noInterface() Finding {
	switch {
	case f.InterfacesErr != nil:
		return found(Fail, "cannot list the interfaces: %v", f.InterfacesErr).
			fix("run this where /sys is mounted and netlink is allowed")
	case len(f.Ports) == 0 && f.EthernetRDMA != "":
		return found(Fail, "this host's RDMA devices, such as %s, run over Ethernet: "+
			"ibarp needs IPoIB, and does nothing for RoCE or iWARP", f.EthernetRDMA).
			fix("systemctl disable --now ibarp")
	case len(f.Ports) == 0:
		return found(Fail, "this host has no InfiniBand port").
			fix(`load the adapter's driver (modprobe mlx5_ib); without an adapter, put "simulate" or "interfaces none" in the Corefile`)
	}
	return found(Fail, "there is an InfiniBand port, %s, but no IPoIB interface is in use", f.Ports[0].ID).
		fix(`modprobe ib_ipoib; check the Corefile's "interfaces" line and the network namespace, ` +
			`and see in the log whether another server has the interfaces`)
}
