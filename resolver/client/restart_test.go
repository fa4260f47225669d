package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/client"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

var kv = client.Offer{Name: "kv", Port: 7471}

// publishAndStopServer returns a publication whose server has gone, and the socket that the server had.
func publishAndStopServer(t *testing.T, offer client.Offer) (*client.Publication, string) {
	t.Helper()
	server, socket := controltest.Serve(t, controltest.NewNode(t).Backend)
	c := client.Client{Socket: socket}
	publication, err := c.Publish(t.Context(), offer)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = publication.Close() })
	if lapse := publication.Lapse(); lapse != nil {
		t.Fatalf("a new publication has lapsed: %v", lapse)
	}
	server.Close()
	awaitLapse(t, publication, socket)
	return publication, socket
}

func awaitLapse(t *testing.T, publication *client.Publication, reason string) {
	t.Helper()
	controltest.Eventually(t, "the publication has lapsed over "+reason, func() bool {
		lapse := publication.Lapse()
		return errors.Is(lapse, client.ErrTryAgain) && strings.Contains(lapse.Error(), reason)
	})
}

func awaitReturn(t *testing.T, publication *client.Publication, node *controltest.Node) {
	t.Helper()
	controltest.Eventually(t, "the service is published again", func() bool {
		return publication.Lapse() == nil && node.Engine.Stats().Services == 1
	})
}

func TestPublicationOutlastsRestarts(t *testing.T) {
	publication, socket := publishAndStopServer(t, kv)
	for range 2 {
		node := controltest.NewNode(t)
		server := controltest.ServeAt(t, socket, node.Backend)
		awaitReturn(t, publication, node)
		server.Close()
		awaitLapse(t, publication, socket)
	}

	node := controltest.NewNode(t)
	controltest.ServeAt(t, socket, node.Backend)
	awaitReturn(t, publication, node)
	if err := publication.Close(); err != nil {
		t.Error(err)
	}
	if left := node.Engine.Stats().Services; left != 0 {
		t.Errorf("%d services are left after Close", left)
	}
}

func TestCloseWhileTheServerIsAway(t *testing.T) {
	publication, _ := publishAndStopServer(t, kv)
	if err := publication.Close(); err != nil {
		t.Error(err)
	}
	if err := publication.Wait(); err != nil {
		t.Error(err)
	}
}

func TestFirstPublishNeedsAServer(t *testing.T) {
	c := client.Client{Socket: controltest.SocketPath(t)}
	_, err := c.Publish(t.Context(), kv)
	if !errors.Is(err, client.ErrTryAgain) || !strings.Contains(err.Error(), c.Socket) {
		t.Errorf("got %v", err)
	}
}

func TestPublicationEndsIfTheNewServerRefusesIt(t *testing.T) {
	publication, socket := publishAndStopServer(t, kv)
	node := controltest.NewNode(t)
	if _, err := node.Engine.Publish("", query.Service{Name: "kv", Port: 1}); err != nil {
		t.Fatal(err)
	}
	controltest.ServeAt(t, socket, node.Backend)
	for _, err := range []error{publication.Wait(), publication.Lapse(), publication.Close()} {
		if err == nil || errors.Is(err, client.ErrTryAgain) || !strings.Contains(err.Error(), "already published") {
			t.Errorf("got %v", err)
		}
	}
}

// After a restart of the drivers, the server can be back before the interfaces are.
func TestPublicationWaitsForItsInterface(t *testing.T) {
	publication, socket := publishAndStopServer(t, client.Offer{Name: "kv", Interface: "ib1", Port: 7471})
	node := controltest.NewNode(t)
	self := node.Cluster.Node(1)
	port := self.Interfaces[1].Port()
	self.Interfaces[1].Remove()
	controltest.Eventually(t, "ib1 is gone", func() bool { return len(node.Engine.Status().Interfaces) == 1 })
	controltest.ServeAt(t, socket, node.Backend)
	awaitLapse(t, publication, `no IPoIB interface is named "ib1"`)

	self.Host.AddInterface(port, sim.InterfaceConfig{Name: "ib1"})
	awaitReturn(t, publication, node)
}

// A server has its socket a moment before it has its engine. That is no "interfaces none".
func TestPublicationWaitsForAServerThatIsStarting(t *testing.T) {
	publication, socket := publishAndStopServer(t, kv)
	server, err := control.Listen(socket, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	awaitLapse(t, publication, "starting")

	node := controltest.NewNode(t)
	server.Use(node.Backend)
	awaitReturn(t, publication, node)
}
