package sa

import (
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

// maxLIDsOfAPort is the number of LIDs that a port has at the highest LMC.
const maxLIDsOfAPort = 1 << 7

// Deliver takes a MAD from the SA, without blocking and without keeping it. It
// may be called from within Transport.Send.
func (c *Client) Deliver(datagram []byte) {
	response, err := mad.DecodeResponse(datagram)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.stats.Malformed++
		return
	}
	a, awaited := c.attempts[response.TID]
	if !awaited {
		c.stats.Late++
		return
	}
	if response.Status == mad.StatusOK && !a.isAnsweredBy(response) {
		c.stats.Malformed++
		return
	}

	now := time.Now()
	busy := response.Status == mad.StatusBusy || response.Status == mad.StatusNoResources
	c.pace.noteAnswer(now, response.TID, a, busy)
	c.hold.noteAnswer(now, response.TID)
	if busy && a.kind == mad.PathTable {
		c.finish(a.query, result{err: errBusy})
	}
	if busy {
		return // The pause before the next retry is the backoff that a busy SA asks for.
	}

	r := a.resultOf(response)
	switch a.kind {
	case mad.PathToGID, mad.PathTable:
		c.finish(a.query, r)
	case mad.NodeAtLID:
		c.nodeRecords.noteAnswered()
		c.finish(a.query, r)
	case mad.PathToLID:
		c.takeFallback(now, a.query, r)
	}
}

// isAnsweredBy reports whether a response has the record that the attempt asked for.
// It ignores the prefixes of GIDs, because an SA may put its subnet's in place of fe80::.
func (a attempt) isAnsweredBy(response mad.Response) bool {
	q, path := a.query, response.Path
	if a.kind == mad.PathTable {
		return response.IsTable
	}
	if a.kind == mad.NodeAtLID {
		return response.Node.GUID != 0 && q.lid-response.Node.LID < maxLIDsOfAPort
	}
	if path.SGID.GUID() != q.SGID.GUID() {
		return false
	}
	if a.kind == mad.PathToLID {
		return path.DLID == q.lid && path.DGID.GUID() != 0
	}
	return path.DGID.GUID() == q.DGID.GUID() && path.PKey.Partition() == q.PKey.Partition()
}

func (a attempt) resultOf(response mad.Response) result {
	switch {
	case response.Status == mad.StatusNoRecords || response.Status == mad.StatusInvalidGID:
		return result{err: hw.ErrNoPath}
	case response.Status != mad.StatusOK:
		return result{err: fmt.Errorf("%w with status %#04x", hw.ErrSADeclined, response.Status)}
	case a.kind == mad.PathToLID:
		return result{node: hw.NodeRecord{GUID: response.Path.DGID.GUID(), LID: response.Path.DLID}}
	case a.kind == mad.PathTable:
		return result{table: slices.DeleteFunc(response.Table, a.query.isStrayInTable)}
	default:
		return result{path: response.Path, node: response.Node}
	}
}
