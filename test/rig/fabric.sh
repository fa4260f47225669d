# shellcheck shell=bash
# Functions for scripts that run in the guest.
# HCA N is simN, with port GUIDs 0x0200000000010N01 and ...N02, and interfaces ib(2N) and ib(2N+1).

on() { ip netns exec "$@"; }                                     # on HOST COMMAND...
cable() { echo "$1 $2 $3" >/sys/module/simhca/parameters/cable; } # cable HCA PORT SWITCH, where 0 pulls it
modprobe() { /mnt/kernel/tools/modprobe -d /mnt/kernel/root "$@"; }

# Polls a condition for up to 30 s, and ends the script if it never holds.
await() {
	local deadline=$((SECONDS + 30))
	until eval "$1" &>/dev/null; do
		((SECONDS < deadline)) || { echo "never held: $1"; exit 1; }
		sleep 0.1
	done
}

# Makes five HCAs, with all ports cabled to switch 1. No subnet manager runs yet.
load_drivers() {
	modprobe -a af_packet_diag ib_umad ib_uverbs rdma_ucm && /busybox/insmod /simhca.ko && modprobe ib_ipoib &&
		modprobe bonding max_bonds=0 || exit 1
}

# host NAME N makes a network namespace on HCA N, where ib0 is 10.0.0.(N+1)/24 and ib1 is 10.0.1.(N+1)/24.
host() {
	local name=$1 n=$2 port
	ip netns add "$name"
	ip -n "$name" link set lo up
	on "$name" sysctl -qw net.ipv4.conf.all.arp_ignore=1
	for port in 0 1; do
		ip link set "ib$((2 * n + port))" netns "$name" name "ib$port"
		ip -n "$name" addr add "10.0.$port.$((n + 1))/24" dev "ib$port"
		ip -n "$name" link set "ib$port" up
	done
}

# Starts OpenSM, and the hosts a, b and c on the first three HCAs.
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
