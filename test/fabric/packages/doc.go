// Package packages installs the .deb with dpkg, under systemd in the rig. The script prepare builds it, and the release's.
package packages
