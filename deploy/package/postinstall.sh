#!/bin/sh
# A first install enables and starts nothing. An upgrade restarts the service if it is running.
set -e

systemd-sysusers ibarp.conf

if [ -S /run/udev/control ]; then
	udevadm control --reload
	udevadm trigger --subsystem-match=infiniband_mad
fi

# A new version may be wanted by more units, and only "enable" makes the links for that.
if [ "$(systemctl is-enabled ibarp.service)" = enabled ]; then
	systemctl --quiet enable ibarp.service
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart ibarp.service
fi
