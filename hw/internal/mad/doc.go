// Package mad encodes and decodes the management datagrams (MADs) that pass
// between a port and its subnet administrator (SA), and the PathRecords and
// NodeRecords that they carry.
package mad
