// Watch prints the best path to a host. It then joins a pool, and prints the pool's members whenever they change.
//
// usage: watch HOST POOL
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/ibarp/coredns-ibarp/resolver/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: watch HOST POOL")
	}
	printPath(context.Background(), os.Args[1])
	if err := joinAndWatch(context.Background(), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func printPath(ctx context.Context, host string) {
	var c client.Client
	paths, err := c.Paths(ctx, host)
	switch {
	case err == nil:
		fmt.Println("path from", paths[0].Port, "to LID", paths[0].DLID)
	case errors.Is(err, client.ErrDead):
		fmt.Println("leave", host, "out of the job")
	case errors.Is(err, client.ErrUnknown):
		fmt.Println("check the spelling of", host)
	default:
		fmt.Println(err)
	}
}

func joinAndWatch(ctx context.Context, pool string) error {
	var c client.Client
	publication, err := c.Publish(ctx, client.Offer{Name: pool, Port: 7471})
	if err != nil {
		return err
	}
	defer publication.Close()

	for answer, err := range c.Watch(ctx, pool+".svc") {
		if err != nil {
			fmt.Println(err)
		}
		for _, member := range answer.Members {
			fmt.Println("member", member.Node, "is at", member.IPs, member.Port)
		}
	}
	return nil
}
