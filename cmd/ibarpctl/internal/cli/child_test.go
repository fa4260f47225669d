package cli

import (
	"os"
	"syscall"
	"testing"

	"github.com/ibarp/coredns-ibarp/test/controltest"
)

func TestAServiceLivesAsLongAsItsCommand(t *testing.T) {
	c, node, _ := onNode(t)
	script := saved(t, "server.sh", `trap 'exit 7' USR1`, `echo started`, `while true; do sleep 0.05; done`)
	publisher := c.start("publish kv --port 7471 -- sh " + script)
	publisher.await("^started\n$")
	controltest.Eventually(t, "the peer sees it", func() bool { return len(node.Offered(t.Context())) == 1 })

	if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	publisher.expectEnd(7)
	controltest.Eventually(t, "the peer loses it", func() bool { return len(node.Offered(t.Context())) == 0 })
}

func TestPublishGivesTheStatusThatAShellWould(t *testing.T) {
	c, _, _ := onNode(t)
	c.expect("publish kv --port 1 -- true", exitOK)
	c.expect("publish kv --port 1 -- /absent", exitNoCommand, "/absent")
	c.expect("publish kv --port 1 -- sh "+saved(t, "killed.sh", "kill -KILL $$"), exitAfterSignal+9)
}
