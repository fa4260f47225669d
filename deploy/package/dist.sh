#!/bin/bash
# Writes a tarball, a .deb and an .rpm of static binaries for each architecture to dist/.
# Run it as `make dist`, which sets VERSION, ARCHES and GO.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

readonly nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
readonly package=$PWD/deploy/package dist=$PWD/dist
export VERSION=${VERSION#v} CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# stage FOLDER: gathers what is the same for every architecture.
stage() {
	mkdir -p "$1"/{host,doc}
	install -m 644 "$package"/{Corefile,ibarp.service,ibarp.sysusers,70-ibarp.rules} "$1/host"
	"$GO" run ./cmd/ibarpctl completion bash >"$1/host/ibarpctl.bash"
	cp -r --parents --no-preserve=mode README.md LICENSE Corefile.example plugin/README.md docs deploy/prometheus/alerts.yaml "$1/doc"
}

# build COMMAND OUTPUT
build() {
	GOOS=linux "$GO" build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$2" "./cmd/$1"
}

GOBIN=$work "$GO" install "$nfpm"
cp "$package"/{postinstall,preremove}.sh "$work"
rm -rf "$dist" && mkdir "$dist"

for arch in $ARCHES; do
	name=ibarp_${VERSION}_linux_$arch
	stage "$work/$name"
	GOARCH=$arch build coredns "$work/$name/ibarp-coredns"
	GOARCH=$arch build ibarpctl "$work/$name/ibarpctl"
	tar -czf "$dist/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$work" "$name"
	for format in deb rpm; do
		(cd "$work/$name" && GOARCH=$arch ../nfpm package --config "$package/nfpm.yaml" --packager "$format" --target "$dist")
	done
done
cd "$dist" && sha256sum ibarp* >SHA256SUMS
