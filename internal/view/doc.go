// Package view keeps ready answers. Each is good until a time, or until something
// that it was made from changes, whichever comes first.
//
// The engine posts each change to its Versions. A lookup notes in a Lease what it
// has read. A Table stores the answer with that lease, and gives it out while the
// lease holds. Reading an answer takes no lock, and writes no memory that another core reads.
package view
