// Package nss is ibarpctl's knowledge of the NSS module: it reads the module's
// settings, adds the module to nsswitch.conf or removes it, and tries a lookup.
package nss
