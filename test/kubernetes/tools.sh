# shellcheck shell=bash
# Puts pinned versions of helm, kubectl, etcd and Kubernetes' servers on the PATH.
source test/need.sh

readonly kubernetes_packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16)

# install_kubernetes FOLDER
install_kubernetes() {
	local folder=$1
	if ! command -v micromamba >/dev/null; then
		echo "Install micromamba and run this again. Debian lacks these, so they come from conda-forge: ${kubernetes_packages[*]}"
		exit 1
	fi
	echo "installing ${kubernetes_packages[*]} in $folder"
	rm -rf "$folder"
	micromamba create --quiet --yes --root-prefix "$(dirname "$folder")/mamba" --prefix "$folder" \
		--override-channels --channel conda-forge "${kubernetes_packages[@]}"
	touch "$folder/complete"
}

need_kubernetes() {
	local hash folder lock
	# Each set of versions has a folder of its own.
	hash=$(sha256sum <<<"${kubernetes_packages[*]}" | cut -c-16)
	folder=$cache_home/kubernetes/$hash
	mkdir -p "$cache_home/kubernetes"

	exec {lock}>"$folder.lock"
	flock "$lock"
	if [[ ! -e $folder/complete ]]; then
		install_kubernetes "$folder" >&2
	fi
	exec {lock}>&-
	PATH=$folder/bin:$PATH
}
