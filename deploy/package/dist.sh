#!/bin/bash
# Writes a tarball, a .deb and an .rpm for each architecture to dist/.
#
# Run it as `make dist`, which sets VERSION, ARCHES and GO. $FORMATS can choose among
# tar, deb and rpm, and $DIST can name another folder.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/../.."
umask 022

readonly nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
readonly oldest_glibc=2.28 # This is RHEL 8's.
readonly package=$PWD/deploy/package
dist=$(realpath -m "${DIST:-dist}")
export VERSION=${VERSION#v}
export CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# triplet ARCH
# Prints the name that Debian gives to an architecture's library folder and cross compiler.
triplet() {
	case $1 in
	amd64) echo x86_64-linux-gnu ;;
	arm64) echo aarch64-linux-gnu ;;
	ppc64le) echo powerpc64le-linux-gnu ;;
	*) echo "$1-linux-gnu" ;;
	esac
}

# compiler_for ARCH
compiler_for() {
	local host
	host=$("$GO" env GOHOSTOS)/$("$GO" env GOHOSTARCH)
	if [[ $host == "linux/$1" ]]; then
		echo "${CC:-cc}"
	else
		echo "$(triplet "$1")-gcc"
	fi
}

# build_module ARCH
build_module() {
	local arch=$1 compiler program
	compiler=$(compiler_for "$arch")
	program=${compiler%% *} # $CC may have arguments.
	if ! command -v "$program" >/dev/null; then
		echo "The NSS module for $arch needs the C compiler $compiler and glibc's headers." \
			"Install them, or leave $arch out of ARCHES." >&2
		exit 1
	fi
	MAKEFLAGS='' make -s -C nss OUT="$work/$arch" CC="$compiler" LDFLAGS=-s
}

# warn_if_module_needs_new_glibc ARCH
warn_if_module_needs_new_glibc() {
	local arch=$1 newest_needed
	newest_needed=$(readelf --version-info "$work/$arch/libnss_ibarp.so.2" | grep -o 'GLIBC_[A-Z0-9_.]*' | sort -V | tail -1)
	if ! printf '%s\n' "$newest_needed" "GLIBC_$oldest_glibc" | sort --version-sort --check=quiet; then
		echo "Warning: as it is built here, the NSS module for $arch needs $newest_needed," \
			"so glibc $oldest_glibc cannot load it." >&2
	fi
}

# build_program ARCH COMMAND OUTPUT
build_program() {
	GOOS=linux GOARCH=$1 "$GO" build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$3" "./cmd/$2"
}

# stage_manual FILE FOLDER
# Puts the date of the build into a manual page's title line, and compresses the page.
stage_manual() {
	local seconds=${SOURCE_DATE_EPOCH:-$(date +%s)} day
	day=$(date -u +%F -d "@$seconds")
	sed "/^\.TH /s/\"\"/$day/" "$1" | gzip -9n >"$2/$(basename "$1").gz"
}

# stage_common FOLDER
# Gathers the files that are the same for every architecture.
stage_common() {
	local folder=$1 shell page
	mkdir -p "$folder"/{host,doc,man,slurm}
	install -m 644 "$package"/{Corefile,*.service,ibarp.sysusers,70-ibarp.rules,60-ibarp.conf} "$folder/host"
	install -m 755 deploy/slurm/* "$folder/slurm"
	cp -r --parents --no-preserve=mode README.md CHANGELOG.md LICENSE Corefile.example plugin/README.md docs \
		deploy/prometheus/{alerts,scrape}.yaml deploy/grafana/*.json deploy/ansible examples "$folder/doc"

	# ibarpctl writes its own completions and manual page.
	"$GO" build -trimpath -o "$work/ibarpctl" ./cmd/ibarpctl
	for shell in bash zsh fish; do
		"$work/ibarpctl" completion "$shell" >"$folder/host/ibarpctl.$shell"
	done
	"$work/ibarpctl" manual >"$work/ibarpctl.1"
	for page in "$work/ibarpctl.1" "$package/ibarp-coredns.8" nss/libnss_ibarp.8; do
		stage_manual "$page" "$folder/man"
	done
}

# write_packages ARCH
write_packages() {
	local arch=$1 format
	local name=ibarp_${VERSION}_linux_$arch
	cp -r "$work/common" "$work/$name"
	install -m 644 "$work/$arch/libnss_ibarp.so.2" "$work/$name"
	build_program "$arch" coredns "$work/$name/ibarp-coredns"
	build_program "$arch" ibarpctl "$work/$name/ibarpctl"

	for format in ${FORMATS:-tar deb rpm}; do
		if [[ $format == tar ]]; then
			tar -czf "$dist/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$work" "$name"
		else
			env -C "$work/$name" GOARCH="$arch" TRIPLET="$(triplet "$arch")" \
				"$work/nfpm" package --config "$package/nfpm.yaml" --packager "$format" --target "$dist"
		fi
	done
}

# The modules come first, so that a missing compiler is reported before the long builds.
for arch in $ARCHES; do
	build_module "$arch"
	warn_if_module_needs_new_glibc "$arch"
done
GOBIN=$work "$GO" install -trimpath -ldflags '-s -w' "$nfpm"
stage_common "$work/common"
cp "$package"/{postinstall,preremove,postremove}.sh "$work"

mkdir -p "$dist"
rm -f "$dist"/ibarp[-_]*
for arch in $ARCHES; do
	write_packages "$arch"
done
cd "$dist"
sha256sum ibarp[-_]* >SHA256SUMS
