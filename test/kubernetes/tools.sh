# shellcheck shell=bash
# Puts pinned versions of helm, kubectl, etcd and Kubernetes' servers on the PATH.
source test/need.sh

need_kubernetes() {
	local packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16) folder lock
	folder=$cache_home/kubernetes/$(sha256sum <<<"${packages[*]}" | cut -c-16)
	mkdir -p "${folder%/*}"
	exec {lock}>"$folder.lock"
	flock "$lock"
	if [[ ! -e $folder/complete ]]; then
		if ! command -v micromamba >/dev/null; then
			echo "Install micromamba and run this again. Debian lacks these, so they come from conda-forge: ${packages[*]}" >&2
			exit 1
		fi
		echo "installing ${packages[*]} in $folder" >&2
		rm -rf "$folder"
		micromamba create --quiet --yes --root-prefix "${folder%/*}/mamba" --prefix "$folder" \
			--override-channels --channel conda-forge "${packages[@]}" >&2
		touch "$folder/complete"
	fi
	exec {lock}>&-
	PATH=$folder/bin:$PATH
}
