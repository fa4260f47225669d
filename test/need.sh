# shellcheck shell=bash
# Installs what a check needs from Debian's packages, as root or through sudo.

cache_home=${XDG_CACHE_HOME:-$HOME/.cache}/ibarp

# Checks run side by side, and two apt-gets cannot.
apt_get() {
	local sudo=()
	((EUID == 0)) || sudo=(sudo)
	mkdir -p "$cache_home"
	flock "$cache_home/apt.lock" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

is_installed() { [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# need PACKAGE...
need() {
	local name
	for name; do
		if ! is_installed "$name"; then
			apt_get update || true # one dead source need not matter
			apt_get install -y --no-install-recommends "$@"
			return
		fi
	done
}
