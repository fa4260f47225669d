package plugin

import (
	"slices"
	"sync/atomic"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// readyTypes are the types of record whose answers are kept.
var readyTypes = [...]uint16{dns.TypeA, dns.TypeTXT, dns.TypeAAAA, dns.TypePTR, dns.TypeSRV, record.TypeAddress}

// readyAnswers holds one server block's finished answers. No other layer keeps any.
// An answer ends with its lease, or when the inventory files are read again. The zero value is empty.
type readyAnswers struct{ current atomic.Pointer[readyTables] }

// readyTables has the answers that were made from one reading of the files, in a table for each type.
type readyTables struct {
	files  *inventory.Inventory
	byType [len(readyTypes)]*view.Table
}

// table returns the answers of a type, by name, or nil if that type is not kept.
// It drops all answers that were made from other files.
func (r *readyAnswers) table(files *inventory.Inventory, qtype uint16) *view.Table {
	i := slices.Index(readyTypes[:], qtype)
	if i < 0 {
		return nil
	}
	tables := r.current.Load()
	if tables == nil || tables.files != files {
		tables = r.startAfresh(files)
	}
	return tables.byType[i]
}

func (r *readyAnswers) startAfresh(files *inventory.Inventory) *readyTables {
	tables := &readyTables{files: files}
	for i := range tables.byType {
		tables.byType[i] = view.NewTable()
	}
	r.current.Store(tables)
	return tables
}
