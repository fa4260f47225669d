# shellcheck shell=bash disable=SC2154
# The health check's tests, for run. Each node has mlx5_0/1 and mlx5_1/1 at 400 Gb/s,
# and mlx5_2/1, which has never had a cable.

# port NODE DEVICE active|init|down [GBPS [LINK_LAYER]]
port() {
	local folder=$work/$1/adapters/$2/ports/1
	local state='4: ACTIVE' phys_state='5: LinkUp' rate="${4:-400} Gb/sec (4X NDR)"
	case $3 in
	init) state='2: INIT' ;;
	down) state='1: DOWN' phys_state='2: Polling' rate='10 Gb/sec (4X SDR)' ;;
	esac
	mkdir -p "$folder"
	echo "$state" >"$folder/state"
	echo "$phys_state" >"$folder/phys_state"
	echo "$rate" >"$folder/rate"
	echo "${5:-InfiniBand}" >"$folder/link_layer"
}

# Keeps Slurm's checks from running, so that none sees a change half made.
pause_checks() {
	exec 7>"$work/node01/lock" 8>"$work/node02/lock"
	flock 7
	flock 8
}

# check_by_slurm [COMMAND...]: lets Slurm run one whole check on each node. The command runs once checks are allowed.
check_by_slurm() {
	round=$((${round:-0} + 1))
	echo "$round" >"$work/round"
	exec 7>&- 8>&-
	"$@"
	await grep -qx "$round" "$work/node01/checked"
	await grep -qx "$round" "$work/node02/checked"
	pause_checks
}

# Slurm's checks come seconds apart, so most tests start their own.
check() {
	if ${by_slurm:-false}; then
		check_by_slurm
	else
		on node01 /usr/libexec/ibarp/healthcheck &>>"$work/node01/output" || true
	fi
}

# expect_node01 PATTERN: runs a check. Then node01's state must match, and node02 must be in service.
expect_node01() {
	check
	expect "$1" "$(state_of node01)"
	expect "$in_service" "$(state_of node02)"
}

readonly in_service='idle: none'

set_node01() { slurm scontrol update NodeName=node01 "$@"; }

new_nodes() {
	local node
	for node in node01 node02; do
		port $node mlx5_0 active
		port $node mlx5_1 active
		port $node mlx5_2 down
	done
	expect_node01 "$in_service"
}

test_healthcheck_drains_for_its_own_rail_and_not_for_a_peers() {
	local by_slurm=true
	new_nodes
	: >"$work/syslog"
	port node01 mlx5_1 down
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
	expect '*ibarp-healthcheck: drained node01: mlx5_1/1 is down' "$(<"$work/syslog")"
	port node01 mlx5_1 active
	port node02 mlx5_0 down
	check
	expect "$in_service" "$(state_of node01)"
	expect 'drained: ibarp: mlx5_0/1 is down' "$(state_of node02)"
	port node02 mlx5_0 active
	expect_node01 "$in_service"
}

test_healthcheck_drains_until_every_rail_is_active_at_its_rate() {
	new_nodes
	port node01 mlx5_1 down
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
	port node01 mlx5_0 active 100
	expect_node01 'drained: ibarp: mlx5_0/1 runs at 100 Gb/s instead of 400, mlx5_1/1 is down'
	port node01 mlx5_0 active
	port node01 mlx5_1 init
	expect_node01 'drained: ibarp: *'
	port node01 mlx5_1 active
	expect_node01 "$in_service"
}

test_healthcheck_drains_for_a_lost_adapter() {
	new_nodes
	rm "$work/node01/adapters/mlx5_0/ports/1/phys_state"
	rm -r "$work/node01/adapters/mlx5_1"
	expect_node01 'drained: ibarp: mlx5_0/1 does not answer, mlx5_1/1 is missing'
	rm -r "$work/node01/adapters/"*
	expect_node01 'drained: ibarp: mlx5_0/1 is missing, mlx5_1/1 is missing'
}

test_healthcheck_passes_what_is_no_fault_of_a_rail() {
	new_nodes
	port node01 roce active 100 Ethernet
	port node01 virtual active
	mkdir -p "$work/node01/adapters/virtual/device/physfn"
	check
	port node01 roce down 100 Ethernet
	rm -r "$work/node01/adapters/"{virtual,mlx5_2}
	port node01 mlx5_0 init 10
	port node01 mlx5_1 init 10
	expect_node01 "$in_service"
}

test_healthcheck_follows_renamed_adapters() {
	new_nodes
	rm -r "$work/node01/adapters/"*
	port node01 ibp1s0 active
	expect_node01 'drained: ibarp: mlx5_0/1 is missing, mlx5_1/1 is missing'
	port node01 ibp2s0 active
	port node01 ibp3s0 down
	expect_node01 "$in_service"
	port node01 ibp2s0 down
	expect_node01 'drained: ibarp: ibp2s0/1 is down'
}

test_healthcheck_leaves_an_administrators_drain() {
	new_nodes
	set_node01 State=DRAIN Reason='new DIMM'
	port node01 mlx5_1 down
	expect_node01 'drained: new DIMM'
	set_node01 State=RESUME
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
	set_node01 State=DRAIN Reason='ibarp: mlx5_1/1 is down, ticket 7'
	port node01 mlx5_1 active
	expect_node01 'drained: ibarp: mlx5_1/1 is down, ticket 7'
	set_node01 State=DOWN Reason='new board'
	port node01 mlx5_1 down
	expect_node01 'd*: new board'
}

# return_to_service VALUE: sets Slurm's ReturnToService.
return_to_service() {
	echo "ReturnToService=$1" >"$work/site.conf"
	slurm scontrol reconfigure
	await shows_return_to_service "$1"
}

shows_return_to_service() { slurm scontrol show config | grep -x "ReturnToService *= $1"; }
has_ended() { ! slurm kill -0 "$1"; }
is_not_responding() { [[ $(show "$1") == *'*'* ]]; }
is_up() { [[ $(show "$1") != down* && $(show "$1") != *'*'* ]]; }

# reboot_node01_with_a_dead_rail REASON RETURN_TO_SERVICE: takes the node down, pulls a cable, and starts its slurmd
# again. It sets first_verdict to what the check says that slurmd runs before it registers.
reboot_node01_with_a_dead_rail() {
	local slurmd
	await is_up node01
	slurmd=$(<"$work/node01/pid")
	touch "$work/node01/stopped"
	slurm kill "$slurmd"
	await has_ended "$slurmd"
	# The controller can be late to count a reply, and under ReturnToService=1 any reply brings the node back.
	await is_not_responding node01
	set_node01 State=DOWN "Reason=$1"
	return_to_service "$2"
	port node01 mlx5_1 down
	: >"$work/node01/output"
	# slurmd must not start while checks are paused, or it would register without its first check.
	check_by_slurm rm "$work/node01/stopped"
	first_verdict=$(grep -v -m 1 '^rails:' "$work/node01/output")
}

test_healthcheck_drains_a_node_before_it_returns_to_service() {
	new_nodes
	reboot_node01_with_a_dead_rail 'Not responding' 2
	expect 'drained node01: mlx5_1/1 is down' "$first_verdict"
	await is_up node01
	expect 'drained: ibarp: mlx5_1/1 is down' "$(state_of node01)"
	port node01 mlx5_1 active
	await undrained_by_a_check
	return_to_service 0
}

undrained_by_a_check() {
	check
	[[ $(state_of node01) == "$in_service" ]]
}

test_healthcheck_keeps_the_reason_on_which_a_return_depends() {
	new_nodes
	reboot_node01_with_a_dead_rail 'Not responding' 1
	expect 'node01 is left as it is*Not responding*' "$first_verdict"
	await is_up node01
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
	return_to_service 0
}

test_healthcheck_keeps_an_administrators_reason_for_a_down_node() {
	new_nodes
	reboot_node01_with_a_dead_rail 'Not responding, ticket 7' 2
	expect 'node01 is left as it is*ticket 7*' "$first_verdict"
	await is_up node01
	return_to_service 0
}

# Nodes keep this file through an upgrade, so its format must not change.
test_healthcheck_keeps_the_format_of_its_list_of_ports() {
	local list=$work/node01/lib/ibarp-slurm/ports
	new_nodes
	expect 'mlx5_0/1@400 mlx5_1/1@400 mlx5_2/1' "$(<"$list")"
	echo 'mlx5_0/1@800 mlx5_1/1@2.5 mlx5_2/1@400' >"$list"
	expect_node01 'drained: ibarp: mlx5_0/1 runs at 400 Gb/s instead of 800, mlx5_2/1 is down'
	expect 'mlx5_0/1@800 mlx5_1/1@400 mlx5_2/1@400' "$(<"$list")"
}

test_healthcheck_takes_the_sites_list_of_rails() {
	new_nodes
	port node01 mlx5_1 down
	settings 'IBARP_RAILS="mlx5_2/1 mlx5_0:1"'
	expect_node01 "$in_service"
	expect '*IBARP_RAILS: mlx5_0:1 is not of the form*' "$(<"$work/syslog")"
	settings 'IBARP_RAILS="mlx5_0/1@800 mlx5_2/1"'
	expect_node01 'drained: ibarp: mlx5_0/1 runs at 400 Gb/s instead of 800, mlx5_2/1 is down'
	settings IBARP_RAILS=mlx5_0/1@400
	expect_node01 "$in_service"
}

test_healthcheck_keeps_a_drain_when_it_has_lost_its_memory() {
	new_nodes
	port node01 mlx5_1 down
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
	rm -r "$work/node01/lib/"* # A diskless node loses these files at each boot.
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
}

test_healthcheck_needs_the_controller_only_for_a_change() {
	new_nodes
	: >"$work/syslog"
	touch "$work/empty.conf"
	settings "SLURM_CONF=$work/empty.conf"
	check
	expect '' "$(<"$work/syslog")"
	port node01 mlx5_1 down
	expect_node01 "$in_service"
	expect '*cannot read the state of node01*' "$(<"$work/syslog")"
	settings
	expect_node01 'drained: ibarp: mlx5_1/1 is down'
}

has_flapped() { [[ $(ctl health --only-flaps) == 'mlx5_1/1 is flapping' ]]; }
own_port_is_down() { [[ $(ctl health) == *'is down'* ]]; }
own_port_is_up() { ! own_port_is_down; }

test_healthcheck_keeps_a_flapping_node_drained() {
	new_nodes
	start_ibarp 2
	for _ in 1 2 3; do
		expect_node01 "$in_service"
		ctl sim pull node01 mlx5_1
		await own_port_is_down
		ctl sim plug node01 mlx5_1
		await own_port_is_up
	done
	await has_flapped
	expect_node01 'drained: ibarp: mlx5_1/1 is flapping'

	stop_ibarp
	expect_node01 'drained: ibarp: mlx5_1/1 is flapping'
	touch -d '61 minutes ago' "$work/node01/lib/ibarp-slurm/reason"
	expect_node01 "$in_service"
}
