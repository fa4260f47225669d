# shellcheck shell=bash
# The assertions of the package's checks.

# fail LINE...
fail() {
	printf 'FAIL: %s\n' "$@" >&2
	exit 1
}

# expect PATTERN COMMAND...
# Requires that the command succeeds, and that a line of its output matches.
expect() {
	local pattern=$1 output
	shift
	output=$("$@" 2>&1) || fail "$*" "it failed: $output"
	grep -qE -- "$pattern" <<<"$output" || fail "$*" "want: $pattern" "got:  $output"
}

# expect_no_input MESSAGE
# Fails with the message and the standard input, unless that is empty.
expect_no_input() {
	local input
	input=$(cat)
	[[ -z $input ]] || fail "$1" "$input"
}
