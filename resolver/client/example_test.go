package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"

	"github.com/ibarp/coredns-ibarp/resolver/client"
)

// zone stands in for a server, so that the examples run anywhere. On a host with
// ibarp, leave Client.Resolver nil.
type zone map[string][]string

func (z zone) LookupTXT(_ context.Context, name string) ([]string, error) {
	records, known := z[name]
	if len(records) == 0 {
		return nil, &net.DNSError{Name: name, IsNotFound: !known, IsTemporary: known}
	}
	return records, nil
}

var cluster = zone{
	"node02.ib.internal.": {
		"v=ib1 guid=0002c9030008a25a gid=fe80::2:c903:8:a25a lid=551 qpn=0x000049 pkey=0xffff ip=10.0.1.2 via=ib1 pref=1 kind=aware",
		"v=ib1 guid=0002c9030008a25a gid=fe80::2:c903:8:a25b lid=552 qpn=0x000048 pkey=0xffff ip=10.0.0.2 via=ib0 pref=0 kind=aware",
	},
	"_path.node02.ib.internal.": {
		"v=ibpath1 sgid=fe80::2:c903:8:1111 dgid=fe80::2:c903:8:a25b slid=7 dlid=552 pkey=0xffff " +
			"sl=0 mtu=4096 rate=100 life=18 tclass=0 flow=0 hop=0 dev=mlx5_0 port=1 pref=0",
	},
	"_beacon._rdma.node02.ib.internal.": {
		"v=ibsvc1 gid=fe80::2:c903:8:a25b lid=552 pkey=0xffff qpn=0x000123 qkey=0x11111111 ip=10.0.0.2 via=ib0 pref=0",
	},
	"node03.ib.internal.": nil, // the server fails
}

func ExampleClient_Endpoints() {
	c := client.Client{Resolver: cluster}
	endpoints, err := c.Endpoints(context.Background(), "node02")
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range endpoints {
		fmt.Println(e.IPs[0], "has GID", e.GID, "and LID", e.LID)
	}
	// Output:
	// 10.0.0.2 has GID fe80::2:c903:8:a25b and LID 552
	// 10.0.1.2 has GID fe80::2:c903:8:a25a and LID 551
}

func ExampleClient_Endpoints_errors() {
	c := client.Client{Resolver: cluster}
	for _, node := range []string{"node03", "node99"} {
		_, err := c.Endpoints(context.Background(), node)
		switch {
		case errors.Is(err, client.ErrNotFound):
			fmt.Println("leave", node, "out of the job")
		case errors.Is(err, client.ErrTryAgain):
			fmt.Println("ask for", node, "again shortly")
		}
	}
	// Output:
	// ask for node03 again shortly
	// leave node99 out of the job
}

func ExampleClient_Paths() {
	c := client.Client{Resolver: cluster}
	paths, err := c.Paths(context.Background(), "node02")
	if err != nil {
		log.Fatal(err)
	}
	best := paths[0]
	fmt.Printf("from %s to LID %d: SL %d, MTU %d, %s Gb/s\n", best.Port, best.DLID, best.SL, best.MTU, best.Rate)
	// Output: from mlx5_0/1 to LID 552: SL 0, MTU 4096, 100 Gb/s
}

func ExampleClient_Services() {
	c := client.Client{Resolver: cluster}
	services, err := c.Services(context.Background(), "beacon", "node02")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("send to LID", services[0].LID, "QPN", services[0].QPN, "Q_Key", services[0].QKey)
	// Output: send to LID 552 QPN 0x000123 Q_Key 0x11111111
}

func ExampleClient_Publish() {
	var c client.Client
	publication, err := c.Publish(context.Background(), client.Offer{Name: "kv", Port: 7471})
	if err != nil {
		log.Fatal(err)
	}
	// Peers now find the port at _kv._rdma under this host's name.
	// Wait goes on waiting through a restart of the server.
	log.Println("the service is no longer published:", publication.Wait())
}
