# shellcheck shell=bash
# The assertions of the Kubernetes checks.

# fail LINE...
fail() {
	printf 'FAIL: %s\n' "$@" >&2
	exit 1
}

# expect_output WANT COMMAND...
# Requires that the command succeeds, and prints exactly this.
expect_output() {
	local want=$1 got
	shift
	got=$("$@") || fail "$*"
	[[ $got == "$want" ]] || fail "$*" "want: $want" "got:  $got"
}

# await PATTERN COMMAND...
# Waits until the command succeeds, and its output matches.
await() {
	local pattern=$1 got deadline=$((SECONDS + 90))
	shift
	until got=$("$@" 2>&1) && [[ $got =~ $pattern ]]; do
		((SECONDS < deadline)) || fail "$*" "want: $pattern" "got:  $got"
		sleep 0.2
	done
}
