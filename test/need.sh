# shellcheck shell=bash
# Installs what a check needs from Debian's packages, as root or through sudo.

cache_home=${XDG_CACHE_HOME:-$HOME/.cache}/ibarp

# apt_get runs apt-get under a lock, because two checks may run at once and two apt-gets cannot.
apt_get() {
	local sudo=()
	if ((EUID != 0)); then
		sudo=(sudo)
	fi
	mkdir -p "$cache_home"
	flock "$cache_home/apt.lock" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# apt_update ignores a failure, since the source that failed may not be one that is needed.
apt_update() {
	apt_get update || true
}

# apt_download PACKAGE... writes the packages to the current folder, and installs nothing.
apt_download() {
	apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@"
}

is_installed() {
	[[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# need PACKAGE... installs the packages, unless all of them are installed.
need() {
	local name
	for name; do
		if ! is_installed "$name"; then
			apt_update
			apt_get install -y --no-install-recommends "$@"
			return
		fi
	done
}
