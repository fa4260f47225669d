// Package inventorybench times the loading of an inventory beside CoreDNS's hosts plugin:
//
//	go test -run '^$' -bench . -benchtime 9x ./test/inventorybench
package inventorybench
