package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/ibarp/coredns-ibarp/internal/dnsask"
)

// A Resolver looks up TXT records, as *net.Resolver does. For a name that has no
// TXT record, it returns a *net.DNSError with IsNotFound set.
type Resolver interface {
	LookupTXT(ctx context.Context, name string) ([]string, error)
}

// ResolverAt returns a resolver that asks one server, such as "127.0.0.1:1053".
func ResolverAt(address string) *net.Resolver {
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		if asked, ok := ctx.Value(askedServerKey{}).(*atomic.Pointer[string]); ok {
			asked.Store(&address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return &net.Resolver{PreferGo: true, Dial: dial}
}

// askedServerKey is the key of a context's value, in which a resolver from ResolverAt leaves its address.
// Package net does not know where a Dial function leads, and names the server of resolv.conf in its errors.
type askedServerKey struct{}

// lookupTXT asks the Client's resolver, or else the DNS socket, or else the host's resolver.
func (c *Client) lookupTXT(ctx context.Context, name string) ([]string, error) {
	if c.Resolver != nil {
		return askResolver(ctx, c.Resolver, name)
	}
	socket := cmp.Or(c.DNSSocket, dnsask.DefaultSocket)
	texts, err := askSocket(ctx, socket, name)
	hasNoSocket := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
	if !hasNoSocket || c.DNSSocket != "" {
		return texts, err
	}

	texts, err = net.DefaultResolver.LookupTXT(ctx, name)
	// While ibarp restarts, the site's DNS would say that every host is unknown.
	if err != nil && !c.hostResolverLeadsToIbarp(ctx) {
		return nil, fmt.Errorf("lookup %s: no server listens on %s, and the host's resolver does not lead to one", name, socket)
	}
	return texts, err
}

func (c *Client) hostResolverLeadsToIbarp(ctx context.Context) bool {
	servers, _ := net.DefaultResolver.LookupNS(ctx, strings.Trim(c.zone(), ".")+".") // After a failure there are none.
	return len(servers) == 1 && servers[0].Host == "localhost."
}

func askResolver(ctx context.Context, resolver Resolver, name string) ([]string, error) {
	var asked atomic.Pointer[string]
	texts, err := resolver.LookupTXT(context.WithValue(ctx, askedServerKey{}, &asked), name)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && asked.Load() != nil {
		dnsErr.Server = *asked.Load()
	}
	return texts, err
}

// askSocket returns the errors that a Resolver would.
func askSocket(ctx context.Context, socket, name string) ([]string, error) {
	reply, err := exchange(ctx, socket, name)
	if err != nil {
		return nil, &net.DNSError{Name: name, Server: socket, Err: err.Error(), UnwrapErr: err, IsTemporary: true}
	}
	var texts []string
	for _, answer := range reply.Answers {
		if txt, isTXT := answer.Body.(*dnsmessage.TXTResource); isTXT {
			texts = append(texts, strings.Join(txt.TXT, ""))
		}
	}
	switch {
	case len(texts) > 0:
		return texts, nil
	case reply.RCode == dnsmessage.RCodeSuccess, reply.RCode == dnsmessage.RCodeNameError:
		return nil, &net.DNSError{Name: name, Server: socket, Err: "no such host", IsNotFound: true}
	}
	return nil, &net.DNSError{Name: name, Server: socket, Err: reasonIn(reply), IsTemporary: true}
}

func exchange(ctx context.Context, socket, name string) (*dnsmessage.Message, error) {
	dnsName, err := dnsmessage.NewName(name)
	if err != nil {
		return nil, err
	}
	edns := dnsmessage.Resource{Body: new(dnsmessage.OPTResource)}
	if err := edns.Header.SetEDNS0(dnsask.MaxReply, dnsmessage.RCodeSuccess, false); err != nil {
		return nil, err
	}
	question := dnsmessage.Message{
		Questions:   []dnsmessage.Question{{Name: dnsName, Type: dnsmessage.TypeTXT, Class: dnsmessage.ClassINET}},
		Additionals: []dnsmessage.Resource{edns},
	}
	packed, err := question.Pack()
	if err != nil {
		return nil, err
	}
	packed, err = dnsask.Exchange(ctx, socket, packed)
	if err != nil {
		return nil, err
	}
	reply := new(dnsmessage.Message)
	return reply, reply.Unpack(packed)
}

// reasonIn returns the text of a reply's Extended DNS Error (RFC 8914), or else the name of its result code.
func reasonIn(reply *dnsmessage.Message) string {
	const extendedError, infoCodeLen = 15, 2
	for _, additional := range reply.Additionals {
		edns, isEDNS := additional.Body.(*dnsmessage.OPTResource)
		if !isEDNS {
			continue
		}
		for _, option := range edns.Options {
			if option.Code == extendedError && len(option.Data) > infoCodeLen {
				return string(option.Data[infoCodeLen:])
			}
		}
	}
	return "the server answers " + strings.TrimPrefix(reply.RCode.String(), "RCode")
}
