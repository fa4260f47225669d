package e2e

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/client"
)

func TestPeersServices(t *testing.T) {
	s := start(t, simulation())
	peer := cluster().Node(2).Engine
	_, err := peer.Publish("", query.Service{Name: "nfs", Port: 20049})
	check(t, err)
	withdraw, err := peer.Publish("ib0", query.Service{Name: "echo", QPN: 0x123, QKey: 0x11111111})
	check(t, err)

	s.await("SRV _echo._rdma.node02", "0 0 0 10-0-0-2.ip.ib.internal.")
	s.want("TXT _echo._rdma.node02", "v=ibsvc1 gid=fe80::2:c903:0:21 lid=2 pkey=0xffff qpn=0x000123 qkey=0x11111111 ip=10.0.0.2 via=ib0 pref=0 src=10.0.0.1")
	s.want("SRV _NFS._RDMA.node02", "0 0 20049 10-0-1-2.ip.ib.internal.", "1 0 20049 10-0-0-2.ip.ib.internal.")
	s.want("SRV _nfs._rdma.2.0.0.10.in-addr.arpa.", "0 0 20049 10-0-0-2.ip.ib.internal.", "1 0 20049 10-0-1-2.ip.ib.internal.")
	s.wantNegative("A _nfs._rdma.node02", "NODATA")
	s.wantNegative("SRV _other._rdma.node02", "NXDOMAIN")
	s.wantNegative("SRV _nfs._rdma.node04", "NXDOMAIN")

	withdraw()
	s.await("SRV _echo._rdma.node02", "NXDOMAIN")
}

func TestPublishedServiceOutlivesReloads(t *testing.T) {
	socket := socketPath(t)
	s := start(t, simulation("control "+socket))
	app := client.Client{Socket: socket}
	publication, err := app.Publish(t.Context(), client.Offer{Name: "job", Interface: "ib0", Port: 7471})
	check(t, err)
	const (
		q         = "SRV _job._rdma.node01"
		published = "0 0 7471 10-0-0-1.ip.ib.internal."
	)
	s.want(q, published)

	check(t, s.reload(simulation("control "+socket, "ttl 9")))
	s.want(q, published)

	s.wantReloadToFail(simulation("control other.sock") + block("example.org:"+takenPort(t)))
	s.want(q, published)
	wantNoFile(t, "other.sock")

	check(t, s.reload(block("ib.internal", ibarpWith("simulate 8", "control "+socket))))
	s.await(q, published)

	check(t, publication.Close())
	s.await(q, "NXDOMAIN")
	s.stop()
	wantNoFile(t, socket)
}

func wantNoFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is left behind (%v)", path, err)
	}
}
