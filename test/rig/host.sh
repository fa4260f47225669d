# shellcheck shell=bash
# Prepares the host for the rig: Debian's packages, the guest's kernel and the simhca module.
# The last two live in a cache, where an entry appears whole and never changes, so runs may overlap.

PATH=$PATH:/usr/sbin:/sbin
source "$rig/../need.sh"
cache=$cache_home/rig
packages=(
	qemu-system-x86 busybox-static cpio xz-utils gcc libc6-dev make
	iproute2 opensm infiniband-diags ibacm rdmacm-utils ibverbs-providers
	libibverbs-dev librdmacm-dev systemd udev tshark
	perftest qperf libfabric-bin ucx-utils openmpi-bin netpipe-openmpi
)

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
	[[ $(uname -sm) == "Linux x86_64" ]] ||
		cannot_run "The guest runs this host's programs, which must be for Linux on amd64, not $(uname -sm)."
	grep -qsx ID=debian /etc/os-release ||
		cannot_run "It takes its kernel and tools from Debian 12 or later. A Debian container will do."
}

install_packages() {
	local name missing=()
	for name in "${packages[@]}"; do
		is_installed "$name" || missing+=("$name")
	done
	((${#missing[@]})) || return 0

	if compgen -G '/sys/class/infiniband/*' >/dev/null; then
		cannot_run "This host has RDMA devices, and installing opensm would start a subnet manager on their fabric.
Use another host, or mask the opensm and ibacm services and then install: ${missing[*]}"
	fi
	echo "rig: installing ${missing[*]}" >&2
	need "${missing[@]}" || cannot_run "These packages are missing, and installing them failed: ${missing[*]}"
}

# dependency PACKAGE PATTERN
dependency() {
	apt-cache depends "$1" | awk -v want="$2" '$1 == "Depends:" && $2 ~ want && !found++ {print $2}'
}

# A series has a meta-package of its own only where it is not the release's default.
kernel_image() {
	local pattern=^linux-image-${RIG_KERNEL:+${RIG_KERNEL}[.]}
	dependency linux-image-amd64 "$pattern" | grep . || dependency "linux-image-${RIG_KERNEL:-}-amd64" "$pattern"
}

download_kernel() {
	local image headers
	image=$(kernel_image) headers=${image/image/headers}
	[[ -n $image ]] && apt-get download -qq -o APT::Sandbox::User="$(id -un)" kmod "$image" "$headers" \
		"$(dependency "$headers" common)" "$(dependency "$headers" kbuild)"
}

# The guest's kernel is unpacked, never installed.
unpack_kernel() {
	local deb tool version
	echo "rig: fetching Debian's kernel into $kernel" >&2
	rm -rf "$kernel" && mkdir -p "$kernel"/{debs,root/usr/{bin,lib},tools}
	ln -s usr/bin usr/lib "$kernel/root/"
	(cd "$kernel/debs" && { download_kernel || { apt_get update && download_kernel; }; }) ||
		cannot_run "Debian's kernel ${RIG_KERNEL:+$RIG_KERNEL }and its headers could not be downloaded."
	for deb in "$kernel"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$kernel/root"
	done
	rm -r "$kernel/debs"

	version=$(ls "$kernel/root/lib/modules")
	sed -i "s#include /usr/src#include $kernel/root/usr/src#" "$kernel/root/usr/src/linux-headers-$version/Makefile"
	for tool in modprobe depmod; do ln -s ../root/bin/kmod "$kernel/tools/$tool"; done
	"$kernel/tools/depmod" -b "$kernel/root" "$version"
	echo "$version" >"$kernel/version"
}

build_module() {
	local build=$kernel/build
	rm -rf "$build" && cp -r "$rig/simhca" "$build"
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$kernel/root/usr/src/linux-headers-$version" M="$build" \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
	strip --strip-debug "$build/simhca.ko"
	mv "$build/simhca.ko" "$module"
	rm -r "$build"
}

# Some nested hosts have a /dev/kvm on which this kernel never starts, so it is tried.
kvm_works() {
	[[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo &&
		[[ $(timeout 5 "${qemu[@]}" -accel kvm -m 512 -append 'console=ttyS0 panic=-1' </dev/null 2>&1) == *"Kernel panic"* ]]
}

# Sets kernel, version, module, qemu and accelerator.
prepare_host() {
	local lock
	check_host
	mkdir -p "$cache"
	exec {lock}>"$cache/lock"
	flock "$lock"

	install_packages
	kernel=$cache/kernel${RIG_KERNEL:+-$RIG_KERNEL}
	[[ -f $kernel/version ]] || unpack_kernel
	version=$(<"$kernel/version")
	module=$kernel/simhca-$(cat "$rig"/simhca/* | sha256sum | cut -c-16).ko
	[[ -f $module ]] || build_module
	exec {lock}>&-

	qemu=(qemu-system-x86_64 -cpu max -nodefaults -nic none -display none -serial stdio -no-reboot
		-kernel "$kernel/root/boot/vmlinuz-$version")
	accelerator=${RIG_ACCEL:-$(kvm_works && echo kvm || echo tcg)}
}
