// Package query has the types of a lookup, which every layer shares: what is
// asked for, what is answered, and why a lookup can fail. It also reads the ways
// in which people and programs name a target, and spells those as DNS names.
package query
