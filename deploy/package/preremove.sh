#!/bin/sh
# Stops and disables the service before a removal, but not before an upgrade.
set -e

# For a removal, dpkg passes "remove". rpm passes the number of versions that will be left.
if [ "$1" != remove ] && [ "$1" != 0 ]; then
	exit 0
fi
if [ -d /run/systemd/system ]; then
	systemctl disable --now ibarp.service
fi
