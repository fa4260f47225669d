#!/bin/sh
# Makes systemd forget the units whose files are gone.
set -e

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
