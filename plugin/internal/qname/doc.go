// Package qname reads the names that the plugin serves, such as
// _path.10-0-0-2.ip.ib.internal, and writes those that its answers point to.
// Names are fully qualified, in lower case and in DNS presentation format.
package qname
