# shellcheck shell=bash disable=SC2154
# The prolog's tests, for run. ibarp runs on node01 alone.

ctl() { "$programs/ibarpctl" --socket "$work/node01/run/control.sock" "$@"; }

# start_ibarp HOSTS
start_ibarp() {
	printf 'ib.internal:1053 {\n bind 127.0.0.1\n ibarp {\n  simulate %d\n  control %s\n }\n}\n' \
		"$1" "$work/node01/run/control.sock" >"$work/Corefile"
	"$programs/coredns" -conf "$work/Corefile" &>"$work/ibarp.log" &
	ibarp=$!
	await ctl lookup 10.0.0.1
}

stop_ibarp() {
	kill "$ibarp"
	wait "$ibarp"
}

# Runs a job on both nodes, which must leave them in service. It sets logged to what the prolog has logged.
run_job() {
	local output
	await is_idle node01
	: >"$work/syslog"
	output=$(slurm timeout 30 srun --nodes 2 printenv SLURMD_NODENAME 2>"$work/srun.log" | sort | xargs) ||
		fail "the job failed: $(<"$work/srun.log")"
	expect 'node01 node02' "$output"
	await is_idle node01
	await is_idle node02
	logged=$(<"$work/syslog")
}

# run_prolog NODELIST: runs the prolog as node01's slurmd would, for jobs that are too large for
# two nodes. Like Slurm, it reads the prolog's output to the end. It sets logged.
run_prolog() {
	local output
	: >"$work/syslog"
	output=$(on node01 SLURM_JOB_ID=7 "SLURM_JOB_NODELIST=$1" /usr/libexec/ibarp/prolog 2>&1) ||
		fail "the prolog gave status $?"
	expect '' "$output"
	logged=$(<"$work/syslog")
}

# until_logged PATTERN COMMAND...: repeats a command until the prolog has logged a line. On a
# stalled machine, the prolog's time limit can end it before it logs. Every run must still pass.
until_logged() {
	local deadline=$((SECONDS + 40))
	"${@:2}"
	# shellcheck disable=SC2053
	while [[ $logged != $1 ]] && ((SECONDS < deadline)); do
		"${@:2}"
	done
	expect "$1" "$logged"
}

# replace_ibarpctl SCRIPT
replace_ibarpctl() {
	rm -f "$work/ibarpctl"
	printf '#!/bin/bash\n%s\n' "$1" >"$work/ibarpctl"
	chmod +x "$work/ibarpctl"
}

restore_ibarpctl() { cp --remove-destination "$programs/ibarpctl" "$work/"; }

test_prolog_warms_the_peers_of_a_job() {
	settings IBARP_WARM_SECONDS=8
	start_ibarp 16
	await ctl lookup node01
	ctl flush >/dev/null
	# A peer that has just started announces itself again, but only a lookup caches its paths.
	if [[ $(ctl --json cache node02 2>&1) == *'"dlid"'* ]]; then
		fail "node02's paths are cached before the job"
	fi
	run_job
	expect '*"dlid"*' "$(ctl --json cache node02)"
	stop_ibarp
}

# Without PrologFlags=Alloc, node02 would be told only the hosts of its first step.
test_prolog_gets_the_whole_of_a_batch_job() {
	replace_ibarpctl "echo \"\$SLURMD_NODENAME \${*: -1}\" >>$work/asked"
	await is_idle node01
	slurm sbatch --quiet --nodes 2 --output /dev/null --wrap "srun -N1 -n1 -w node02 touch $work/ran"
	await test -e "$work/ran"
	expect 'node01 node\[01-02\] node02 node\[01-02\]' "$(sort "$work/asked" | xargs)"
	restore_ibarpctl
}

test_prolog_passes_without_a_server() {
	until_logged '*ibarp-prolog: job [0-9]*no ibarp server at /run/ibarp/control.sock*' run_job
}

test_prolog_gives_up_on_a_hung_server() {
	start_ibarp 16
	kill -STOP "$ibarp"
	settings IBARP_WARM_SECONDS=1
	until_logged '*ibarp-prolog: job [0-9]*: gave up after 1 s*' run_job
	settings IBARP_WARM_SECONDS=0
	until_logged '*gave up after 3 s' run_prolog 'node[01-02]'
	kill -CONT "$ibarp"
	stop_ibarp
}

test_prolog_passes_without_ibarpctl() {
	rm "$work/ibarpctl"
	until_logged '*ibarpctl*No such file*' run_job
	restore_ibarpctl
}

test_prolog_kills_a_program_that_will_not_end() {
	replace_ibarpctl "trap '' TERM; exec flock --shared $work/stuck sh -c 'logger stuck; sleep 600'"
	settings IBARP_WARM_SECONDS=1
	until_logged '*stuck*' run_job
	await flock --nonblock "$work/stuck" true
	restore_ibarpctl
}

test_prolog_passes_with_broken_settings() {
	local line
	settings 'exit 1'
	run_job
	for line in 'if (' 'set -eu; false' 'PATH=/nowhere' 'IBARP_WARM_SECONDS=soon'; do
		settings "$line"
		run_prolog 'node[01-02]'
	done
}

test_prolog_logs_dead_peers() {
	start_ibarp 16
	settings IBARP_WARM_SECONDS=8
	run_prolog 'node[01-20]'
	expect '*job 7: warmed 16 of 20 hosts*; node\[17-20\]: no such host' "$logged"
	run_prolog 'node[01-16]'
	expect '' "$logged"
	stop_ibarp
}

test_prolog_passes_with_any_node_list() {
	start_ibarp 16
	settings IBARP_WARM_SECONDS=1
	until_logged '*gave up after 1 s' run_prolog 'node[000001-100000]'
	stop_ibarp
	settings
	for list in 'node[1-999999999]' 'node[' '' --help; do
		run_prolog "$list"
		expect '*job 7: ibarpctl: *' "$logged"
	done
}

test_prolog_skips_a_job_of_one_node() {
	run_prolog node01
	expect '' "$logged" # There is no server, so a prolog that had asked would have logged that.
}
