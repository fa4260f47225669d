// Package inventory reads what a cluster's operators already have: hosts files,
// the output of ibnetdiscover and of ip neigh, and ibacm_hosts.data. It tells the
// formats apart by their content, joins their lines into hosts where there is
// evidence that they are about one machine, and watches them for changes.
package inventory
