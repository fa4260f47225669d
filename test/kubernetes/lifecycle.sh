# shellcheck shell=bash disable=SC2154 # The script "isolated" sets scratch, image and chart.
# Takes one installation from the release's manifest to its removal, by the steps of docs/reference/kubernetes.md.

pod_ids() { kubectl get pods -o 'jsonpath={.items[*].metadata.uid}'; }

# pod_specs JQ_FILTER
# Prints each different value that a filter gives for the pods.
pod_specs() { kubectl get pods -l app.kubernetes.io/name=ibarp -o json | jq -c "[.items[].spec | $1] | unique[]"; }

quiet_helm() { helm --namespace kube-system "$@" >/dev/null; }

check_upgrade_from_release() {
	kubectl apply -f "$scratch/released.yaml" >/dev/null
	await "^ib1=$image ib2=$image$" pods
	kubectl apply -f deploy/kubernetes/daemonset.yaml >/dev/null
	await '^1053$' pod_specs '.containers[].readinessProbe.tcpSocket.port'
	await "^ib1=$image ib2=$image$" pods
}

# Helm adopts the running pods, and replaces none.
check_handover_to_helm() {
	local before
	before=$(pod_ids)
	kubectl delete --timeout 90s --cascade=orphan daemonset/ibarp configmap/ibarp >/dev/null
	quiet_helm install ibarp "$chart" --set "image=$image"
	await '^2$' kubectl get daemonset ibarp -o 'jsonpath={.status.updatedNumberScheduled}'
	expect_output "$before" pod_ids
}

# The DaemonSet's generation grows only when its pods are replaced. A new inventory must not do that.
check_upgrade_and_rollback() {
	local generation=(kubectl get daemonset ibarp -o 'jsonpath={.metadata.generation}')
	quiet_helm upgrade ibarp "$chart" --reuse-values --set 'inventory.hosts=10.0.0.4 oss01'
	expect_output 1 "${generation[@]}"
	quiet_helm upgrade ibarp "$chart" --reuse-values --set 'options={ttl 1}'
	expect_output 2 "${generation[@]}"

	quiet_helm upgrade ibarp "$chart" --values "$full"
	await '^ib2=registry.example/ibarp:2.0.0$' pods
	expect_output '{"memory":"1Gi","rdma/rail0":"1","rdma/rail1":"1"}' pod_specs '.containers[].resources.limits'
	quiet_helm rollback ibarp
	await "^ib1=$image ib2=$image$" pods
}

check_second_kind_of_node() {
	quiet_helm install ibarp-storage "$chart" --set "image=$image" --set nodeLabel=site.example/fabric=storage
	await "^storage=$image$" pods ibarp-storage
	expect_output "ib1=$image ib2=$image" pods
}

check_uninstall() {
	quiet_helm uninstall ibarp ibarp-storage
	await '^$' kubectl get daemonsets,pods,configmaps,podmonitors,prometheusrules -l app.kubernetes.io/name -o name
}
