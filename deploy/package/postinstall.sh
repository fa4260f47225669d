#!/bin/sh
# Installing starts nothing; an upgrade restarts a service that is running.
set -e

systemd-sysusers ibarp.conf

if [ -S /run/udev/control ]; then
	udevadm control --reload
	udevadm trigger --subsystem-match=infiniband_mad
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart ibarp.service
fi
