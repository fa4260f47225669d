package query

import (
	"cmp"
	"math"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Affinity is the score by which an asker ranks a node's ports. The highest wins.
//
// It is a weighted rendezvous hash. Askers spread over the ports in proportion to
// their rates, and a port that fails moves only its own askers.
func Affinity(asker, node, port hw.GUID, rate hw.Rate) float64 {
	const assumedRate = 100 * hw.Gbps
	hash := mix(uint64(asker))
	hash = mix(hash ^ uint64(node))
	hash = mix(hash ^ uint64(port))

	// The top 52 bits give a number that lies strictly between 0 and 1.
	uniform := (float64(hash>>12) + 0.5) / (1 << 52)
	weight := float64(cmp.Or(rate, assumedRate))
	return -weight / math.Log(uniform)
}

// mix is the finalizer of SplitMix64. GUIDs differ in few bits, and mix spreads those over all 64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
