# shellcheck shell=bash
# Prepares this machine for the rig: Debian's packages, the guest's kernel and the simhca module.
# The kernel and the module are kept in a cache. An entry there appears whole and never changes,
# so several runs can share it.

PATH=$PATH:/usr/sbin:/sbin
rig=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=test/need.sh
source "$rig/../need.sh"
cache=$cache_home/rig

# A folder of tests installs what only it needs, in its script `prepare`.
packages=(
	qemu-system-x86 busybox-static cpio xz-utils gcc libc6-dev make
	iproute2 opensm infiniband-diags ibacm rdmacm-utils ibverbs-providers
	libibverbs-dev librdmacm-dev systemd udev tshark
)

# cannot_run REASON ends the script with status 77.
cannot_run() {
	cat >&2 <<-MESSAGE

		************************************************************************
		THE RIG CANNOT RUN ON THIS HOST, SO NOTHING WAS TESTED ON THE FABRIC:
		$1
		************************************************************************

	MESSAGE
	exit 77
}

check_host() {
	if [[ $(uname -sm) != "Linux x86_64" ]]; then
		cannot_run "The guest runs this host's programs, which must be for Linux on amd64, not $(uname -sm)."
	fi
	if ! grep -qsx ID=debian /etc/os-release; then
		cannot_run "It takes its kernel and tools from Debian 12 or later. A Debian container will do."
	fi
}

install_packages() {
	local name missing=()
	for name in "${packages[@]}"; do
		if ! is_installed "$name"; then
			missing+=("$name")
		fi
	done
	if ((${#missing[@]} == 0)); then
		return
	fi

	if compgen -G '/sys/class/infiniband/*' >/dev/null; then
		cannot_run "This host has RDMA devices, and installing opensm would start a subnet manager on their fabric.
Use another host, or mask the opensm and ibacm services and then install: ${missing[*]}"
	fi
	echo "rig: installing ${missing[*]}" >&2
	if ! need "${missing[@]}"; then
		cannot_run "These packages are missing, and installing them failed: ${missing[*]}"
	fi
}

# dependency PACKAGE PATTERN prints the package's first dependency whose name matches.
dependency() {
	apt-cache depends "$1" | awk -v pattern="$2" '$1 == "Depends:" && $2 ~ pattern && !found { print $2; found = 1 }'
}

# kernel_image prints the name of the kernel's package, or nothing if Debian has none.
# Debian's default series is behind linux-image-amd64. Any other has a meta-package of its own.
kernel_image() {
	local pattern=^linux-image- image
	if [[ -n ${RIG_KERNEL:-} ]]; then
		pattern+="${RIG_KERNEL}[.]"
	fi
	image=$(dependency linux-image-amd64 "$pattern")
	if [[ -z $image ]]; then
		image=$(dependency "linux-image-${RIG_KERNEL:-}-amd64" "$pattern")
	fi
	echo "$image"
}

# download_kernel FOLDER
download_kernel() {
	local image headers
	image=$(kernel_image)
	if [[ -z $image ]]; then
		return 1
	fi
	headers=${image/image/headers}
	(cd "$1" && apt_download kmod "$image" "$headers" "$(dependency "$headers" common)" "$(dependency "$headers" kbuild)")
}

# unpack_kernel puts the guest's kernel, its headers and modprobe in the cache. It installs none of them.
unpack_kernel() {
	local deb version
	echo "rig: fetching Debian's kernel into $kernel" >&2
	rm -rf "$kernel"
	mkdir -p "$kernel"/{debs,root/usr/{bin,lib},tools}
	ln -s usr/bin usr/lib "$kernel/root/"

	if ! download_kernel "$kernel/debs"; then
		apt_update # the lists may name a kernel that Debian has since replaced
		if ! download_kernel "$kernel/debs"; then
			cannot_run "Debian's kernel ${RIG_KERNEL:+$RIG_KERNEL }and its headers could not be downloaded."
		fi
	fi
	for deb in "$kernel"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$kernel/root"
	done
	rm -r "$kernel/debs"

	version=$(ls "$kernel/root/lib/modules")
	sed -i "s#include /usr/src#include $kernel/root/usr/src#" "$kernel/root/usr/src/linux-headers-$version/Makefile"
	ln -s ../root/bin/kmod "$kernel/tools/modprobe"
	ln -s ../root/bin/kmod "$kernel/tools/depmod"
	"$kernel/tools/depmod" -b "$kernel/root" "$version"
	echo "$version" >"$kernel/version" # this file marks the entry as complete
}

build_module() {
	local build=$kernel/build
	rm -rf "$build"
	cp -r "$rig/simhca" "$build"
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$kernel/root/usr/src/linux-headers-$version" M="$build" \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
	strip --strip-debug "$build/simhca.ko"
	mv "$build/simhca.ko" "$module"
	rm -r "$build"
}

# prepare_host sets these variables:
#   kernel   the folder of the guest's kernel
#   version  that kernel's version
#   module   the path of simhca, built for it
prepare_host() {
	local lock source_hash
	check_host
	mkdir -p "$cache"
	exec {lock}>"$cache/lock"
	flock "$lock"

	install_packages
	kernel=$cache/kernel${RIG_KERNEL:+-$RIG_KERNEL}
	if [[ ! -f $kernel/version ]]; then
		unpack_kernel
	fi
	version=$(<"$kernel/version")

	source_hash=$(cat "$rig"/simhca/* | sha256sum | cut -c-16)
	module=$kernel/simhca-$source_hash.ko
	if [[ ! -f $module ]]; then
		build_module
	fi
	exec {lock}>&-
}
