// Package record owns the formats of ibarp's DNS records: [Address], [Path],
// [Service] and [Port] as TXT strings, and [Address] in binary too.
//
// A TXT record is one string of space-separated key=value fields, the first of
// which names the format. An unknown value is zero in Go, and left out of the
// string. Parsers skip keys that they do not know, so that formats can grow.
//
// The encoders append to the caller's buffer and allocate nothing themselves.
// Their text is printable ASCII with no quote or backslash, so it needs no
// further escaping in a zone file or a DNS library.
package record
