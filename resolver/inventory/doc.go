// Package inventory reads what a cluster's operators already have: hosts files,
// the output of ibnetdiscover and of ip neigh, and ibacm_hosts.data. It tells the
// formats apart by their content, joins the files into hosts by name, IP and port
// GUID, and watches them for changes.
package inventory
