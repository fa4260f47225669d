#!/bin/bash
# Writes a tarball, a .deb and an .rpm (or only $FORMATS) for each architecture to dist/ (or $DIST).
# Run it as `make dist`, which sets VERSION, ARCHES and GO.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/../.."
umask 022

readonly nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
readonly oldest_glibc=2.28 # RHEL 8's
readonly package=$PWD/deploy/package
dist=$(realpath -m "${DIST:-dist}")
export VERSION=${VERSION#v} CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() { echo "$*" >&2 && exit 1; }

# triplet ARCH: Debian's name for an architecture, which its cross compiler bears too.
triplet() {
	case $1 in
	amd64) echo x86_64-linux-gnu ;;
	arm64) echo aarch64-linux-gnu ;;
	ppc64le) echo powerpc64le-linux-gnu ;;
	*) echo "$1-linux-gnu" ;;
	esac
}

# build_module ARCH
build_module() {
	local compiler needed
	compiler=$(triplet "$1")-gcc
	[[ $("$GO" env GOHOSTOS)/$("$GO" env GOHOSTARCH) != "linux/$1" ]] || compiler=${CC:-cc}
	command -v "${compiler%% *}" >/dev/null ||
		fail "The NSS module for $1 needs the C compiler $compiler and glibc's headers. Install them, or leave $1 out of ARCHES."
	MAKEFLAGS='' make -s -C nss OUT="$work/$1" CC="$compiler" LDFLAGS=-s

	needed=$(readelf --version-info "$work/$1/libnss_ibarp.so.2" | grep -o 'GLIBC_[A-Z0-9_.]*' | sort -V | tail -1)
	printf '%s\n' "$needed" "GLIBC_$oldest_glibc" | sort -CV ||
		echo "Warning: as it is built here, the NSS module for $1 needs $needed, so glibc $oldest_glibc cannot load it." >&2
}

# build_program ARCH COMMAND OUTPUT
build_program() {
	GOOS=linux GOARCH=$1 "$GO" build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$3" "./cmd/$2"
}

# stage FOLDER: gathers what is the same for every architecture.
stage() {
	local shell file
	mkdir -p "$1"/{host,doc,man,slurm}
	install -m 644 "$package"/{Corefile,ibarp.service,ibarp.sysusers,70-ibarp.rules,60-ibarp.conf} "$1/host"
	for file in deploy/slurm/*; do install -m 755 "$file" "$1/slurm"; done
	cp -r --parents --no-preserve=mode README.md LICENSE Corefile.example plugin/README.md docs deploy/prometheus/alerts.yaml "$1/doc"

	"$GO" build -trimpath -o "$work/ibarpctl" ./cmd/ibarpctl
	for shell in bash zsh fish; do "$work/ibarpctl" completion "$shell" >"$1/host/ibarpctl.$shell"; done
	"$work/ibarpctl" manual >"$work/ibarpctl.1"
	for file in "$work/ibarpctl.1" "$package/ibarp-coredns.8" nss/libnss_ibarp.8; do
		sed "/^\.TH /s/\"\"/$(date -u +%F -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")/" "$file" | gzip -9n >"$1/man/${file##*/}.gz"
	done
}

for arch in $ARCHES; do build_module "$arch"; done # first, since a missing compiler should not cost a long wait
GOBIN=$work "$GO" install -trimpath -ldflags '-s -w' "$nfpm"
stage "$work/common"
cp "$package"/{postinstall,preremove}.sh "$work"
mkdir -p "$dist" && rm -f "$dist"/ibarp[-_]*

for arch in $ARCHES; do
	name=ibarp_${VERSION}_linux_$arch
	cp -r "$work/common" "$work/$name"
	install -m 644 "$work/$arch/libnss_ibarp.so.2" "$work/$name"
	build_program "$arch" coredns "$work/$name/ibarp-coredns"
	build_program "$arch" ibarpctl "$work/$name/ibarpctl"
	for format in ${FORMATS:-tar deb rpm}; do
		if [[ $format == tar ]]; then
			tar -czf "$dist/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$work" "$name"
		else
			(cd "$work/$name" && GOARCH=$arch TRIPLET=$(triplet "$arch") ../nfpm package --config "$package/nfpm.yaml" --packager "$format" --target "$dist")
		fi
	done
done
cd "$dist" && sha256sum ibarp[-_]* >SHA256SUMS
