package rig

// Pod makes a namespace with no InfiniBand, which reaches the host by a veth pair.
func (h *Host) Pod(name string) *Host {
	h.t.Helper()
	Modprobe(h.t, "veth")
	pod := h.f.newHost(newNamespace(h.f.t, name))
	h.IP("link add "+name+" type veth peer name eth0 netns "+name,
		"addr add 10.244.0.1/24 dev "+name,
		"link set "+name+" up")
	h.t.Cleanup(func() { h.IP("link delete " + name) })
	pod.IP("addr add 10.244.0.2/24 dev eth0", "link set eth0 up", "route add default via 10.244.0.1")
	return pod
}

// UseShippedPorts has the host ask a daemon that listens where the image's Corefiles say.
func (h *Host) UseShippedPorts() {
	h.DNS = "127.0.0.1:1053"
	h.metricsAddress = "127.0.0.1:9173"
}
