package record

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A Kind says how an endpoint is known. The values are those of the binary
// form. Zero stands for a kind that a later version has added.
type Kind uint8

const (
	// Aware endpoints belong to a node that runs ibarp.
	Aware Kind = iota + 1
	// Legacy endpoints answer only standard ARP.
	Legacy
	// Unidentified endpoints claim to be aware, but have not yet given their GUID.
	Unidentified
	// Static endpoints come from a file, and have not been heard.
	Static
)

var engineKinds = [...]Kind{query.Legacy: Legacy, query.Aware: Aware, query.Unidentified: Unidentified, query.Static: Static}

// KindOf returns the Kind that a server writes for an endpoint. Applications have no use for it.
func KindOf(k query.Kind) Kind { return engineKinds[k] }

var kindNames = [...]string{"unknown", "aware", "legacy", "unidentified", "static"}

func (k Kind) known() bool { return k >= Aware && k <= Static }

func (k Kind) String() string {
	if !k.known() {
		k = 0
	}
	return kindNames[k]
}

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. A kind from a later version reads as zero.
func (k *Kind) UnmarshalText(text []byte) error {
	index := slices.Index(kindNames[:], string(text))
	*k = Kind(max(index, 0))
	return nil
}
