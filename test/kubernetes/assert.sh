# shellcheck shell=bash

fail() {
	printf 'FAIL: %s\n' "$@" >&2
	exit 1
}

# same WANT COMMAND...: the command succeeds, and prints just this.
same() {
	local got
	got=$("${@:2}") || fail "${*:2}"
	[[ $got == "$1" ]] || fail "${*:2}" "want: $1" "got:  $got"
}

# await PATTERN COMMAND...: waits until the command succeeds, and its output matches.
await() {
	local got deadline=$((SECONDS + 90))
	until got=$("${@:2}" 2>&1) && [[ $got =~ $1 ]]; do
		((SECONDS < deadline)) || fail "${*:2}" "want: $1" "got:  $got"
		sleep 0.2
	done
}
