// Package paths keeps the SA's path records for one local port. It says which to use,
// which to ask for, and whether to ask singly or for the SA's whole table.
// It knows nothing of other local ports. docs/maintainers/architecture.md explains the rules.
package paths
