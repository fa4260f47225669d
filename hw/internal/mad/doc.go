// Package mad encodes and decodes the management datagrams (MADs) that ask the
// subnet administrator for one path, in both directions, and the PathRecord
// that they carry.
package mad
