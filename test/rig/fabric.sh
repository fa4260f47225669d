# shellcheck shell=bash
# Functions for scripts that run in the guest.
# HCA N is simN, with port GUIDs 0x0200000000010N01 and ...N02, and interfaces ib(2N) and ib(2N+1).

# on HOST COMMAND... runs a command on a host.
on() {
	ip netns exec "$@"
}

# cable HCA PORT SWITCH plugs a port into switch 1 or 2. Switch 0 pulls the cable.
cable() {
	echo "$1 $2 $3" >/sys/module/simhca/parameters/cable
}

modprobe() {
	/mnt/kernel/tools/modprobe -d /mnt/kernel/root "$@"
}

# await CONDITION polls a shell command for up to 30 s, and ends the script if it never succeeds.
await() {
	local deadline=$((SECONDS + 30))
	until eval "$1" &>/dev/null; do
		if ((SECONDS >= deadline)); then
			echo "never held: $1"
			exit 1
		fi
		sleep 0.1
	done
}

# load_drivers makes five HCAs, with all ports cabled to switch 1. No subnet manager runs yet.
load_drivers() {
	modprobe -a af_packet_diag ib_umad ib_uverbs rdma_ucm || exit 1
	/busybox/insmod /simhca.ko || exit 1
	modprobe ib_ipoib || exit 1
	modprobe bonding max_bonds=0 || exit 1
}

# host NAME N makes a network namespace on HCA N, where ib0 is 10.0.0.(N+1)/24 and ib1 is 10.0.1.(N+1)/24.
host() {
	local name=$1 hca=$2 port
	ip netns add "$name"
	ip -n "$name" link set lo up
	on "$name" sysctl -qw net.ipv4.conf.all.arp_ignore=1
	for port in 0 1; do
		ip link set "ib$((2 * hca + port))" netns "$name" name "ib$port"
		ip -n "$name" addr add "10.0.$port.$((hca + 1))/24" dev "ib$port"
		ip -n "$name" link set "ib$port" up
	done
}

# fabric starts OpenSM, and the hosts a, b and c on the first three HCAs.
fabric() {
	local name
	load_drivers
	opensm -g 0x0200000000010001 -s 1 -f /tmp/opensm.log &>/dev/null &
	host a 0
	host b 1
	host c 2
	for name in a b c; do
		await "[[ \$(ip -n $name link | grep -c 'ib[01]:.*LOWER_UP') == 2 ]]"
	done
}
