# shellcheck shell=bash disable=SC2154 # isolated sets scratch, image and chart
# A real API server and DaemonSet controller. There is no scheduler or kubelet, so pods are made but never run.

export KUBECONFIG=$scratch/kubeconfig

start_api_server() {
	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >"$scratch/tokens"
	openssl ecparam -name prime256v1 -genkey -noout -out "$scratch/accounts.key"
	cat >"$KUBECONFIG" <<-YAML
		{apiVersion: v1, kind: Config, current-context: test,
		 clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: certs/apiserver.crt}}],
		 users: [{name: test, user: {token: "$token"}}],
		 contexts: [{name: test, context: {cluster: test, user: test, namespace: kube-system}}]}
	YAML
	chmod 600 "$KUBECONFIG"

	etcd --data-dir "$scratch/etcd" --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380 &>"$scratch/etcd.log" &
	# This etcd is too old to keep the watch cache fresh, and no kubelet would clear a new node's taint.
	kube-apiserver --watch-cache=false --disable-admission-plugins TaintNodesByCondition \
		--etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
		--endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 --cert-dir "$scratch/certs" \
		--token-auth-file "$scratch/tokens" --authorization-mode RBAC --service-account-issuer test \
		--service-account-key-file "$scratch/accounts.key" --service-account-signing-key-file "$scratch/accounts.key" \
		&>"$scratch/apiserver.log" &
}

check_cluster_starts() {
	await '^ok$' kubectl get --raw /readyz
	kubectl create -f test/kubernetes/testdata/cluster.yaml >/dev/null
	kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
		--controllers daemonset,garbagecollector,serviceaccount &>"$scratch/controllers.log" &
	await default kubectl get serviceaccount default
	kubectl wait --for condition=established --timeout 90s customresourcedefinitions --all >/dev/null
}

# render [HELM_FLAG...]
render() { helm template ibarp "$chart" --namespace kube-system --set "image=$image" "$@"; }

# accepted [HELM_FLAG...]: what the API server would store, as one JSON object with a key for each kind.
accepted() {
	render "$@" | kubectl create --dry-run=server --validate=strict -o json -f - | jq -s 'INDEX(.kind)'
}

# pods [NAME]: NODE=IMAGE for each pod of a DaemonSet.
pods() {
	kubectl get pods -l "app.kubernetes.io/name=${1:-ibarp}" -o json | jq -r '
		[.items[].spec | [.affinity.nodeAffinity[].nodeSelectorTerms[].matchFields[].values[], .containers[].image] | join("=")]
		| sort | join(" ")'
}
