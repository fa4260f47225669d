# shellcheck shell=bash disable=SC2154 # The script "isolated" sets scratch, image and chart.
# Runs a real API server and DaemonSet controller. There is no scheduler or kubelet, so pods are made but never run.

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
	# The watch cache is off, because this etcd is too old to keep it fresh. New nodes get
	# no taint, because there is no kubelet to clear it.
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

# stored_objects [HELM_FLAG...]
# Prints what the API server would store for the chart, as one JSON object with a key for each kind.
stored_objects() {
	render "$@" | kubectl create --dry-run=server --validate=strict -o json -f - | jq -s 'INDEX(.kind)'
}

# pods [NAME]
# Prints NODE=IMAGE for each pod of a DaemonSet. The controller ties a pod to its node by an affinity.
pods() {
	kubectl get pods -l "app.kubernetes.io/name=${1:-ibarp}" -o json | jq -r '
		def node: .affinity.nodeAffinity[].nodeSelectorTerms[].matchFields[].values[];
		def image: .containers[].image;
		[.items[].spec | "\(node)=\(image)"] | sort | join(" ")'
}
