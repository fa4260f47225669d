// Package packages installs the .deb with dpkg, under systemd in the rig.
// The script prepare builds two of them: this checkout's, and the release's.
package packages
