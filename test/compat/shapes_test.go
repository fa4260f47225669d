//go:build compat

package compat

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// Programs convert these types from their own, and write them without keys. A new
// or moved field would break them, though apidiff calls it compatible.
var (
	_ = ibarp.Service(struct {
		Name string
		Port uint16
		QPN  hw.QPN
		QKey hw.QKey
	}{})

	_ = ibarp.Target(struct {
		Name string
		IP   netip.Addr
		GUID hw.GUID
	}{})
)
