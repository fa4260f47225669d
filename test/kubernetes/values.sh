# shellcheck shell=bash disable=SC2154 # isolated sets scratch, image and chart
# What the chart makes of its values.

readonly full=test/kubernetes/testdata/full.yaml

check_lint() {
	helm lint --quiet --strict "$chart" --set "image=$image"
	helm lint --quiet --strict "$chart" --values "$full"
}

# refused TEXT HELM_FLAG...
refused() {
	local error
	if error=$(render "${@:2}" 2>&1); then fail "the chart accepts ${*:2}"; fi
	[[ $error == *"$1"* ]] || fail "${*:2}" "want: $1" "got:  $error"
}

check_bad_values() {
	refused 'set image to' --set image=
	refused "'kernel_paths' not allowed" --set kernel_paths=true
	refused /takeover --set takeover=no
	refused 'need takeover: true' --set 'takeoverInterfaces={ib2}'
	refused /takeoverIPs/0 --set takeover=true --set 'takeoverIPs={ib0}'
	refused /stateDir --set stateDir=state
	refused /nodeLabel --set nodeLabel=infiniband
	refused /nodeSelector/gpu --set nodeSelector.gpu=true
	refused /rdmaResources --set rdmaResources=rdma/rail0
	refused /rdmaResources/0 --set 'rdmaResources={rail0}'
	refused /zone --set 'zone=ib internal'
	refused /maxUnavailable --set maxUnavailable=0%
	refused /options/0 --set 'options={interface ib0}'
	refused 'two words' --set 'inventory.two words=x'
	refused 'cannot be named Corefile' --set inventory.Corefile=x
	refused 'rdmaResources cannot be empty' --set kernelPaths=true --set-json 'rdmaResources=[]'
	refused "cannot go with the option 'paths off'" --set kernelPaths=true --set 'options={paths off}'
	head -c 1048576 /dev/zero | tr '\0' '#' >"$scratch/large"
	refused 'a ConfigMap holds 1 MiB' --set-file "inventory.hosts=$scratch/large"
}

# The schema lists the plugin's options, to catch a misspelt one, and must not fall behind.
check_documented_options() {
	local options
	# These have values of their own, or would make every node the same one.
	options=$(sed -n '/^ibarp \[ZONES/,/^}/s/^ \+\([a-z_]\+\).*/\1/p' plugin/README.md |
		grep -vxE 'control|inventory|kernel_paths|takeover|state|name|guid' | paste -sd,)
	render --set "options={$options}" >/dev/null
}

check_capabilities() {
	local summary='[(.ConfigMap.data.Corefile | scan("(?m)^ +(kernel_paths|takeover)$")[]),
		.DaemonSet.spec.template.spec.containers[].securityContext.capabilities.add[]] | join(" ")'
	same 'NET_RAW' jq -r "$summary" <(accepted)
	same 'kernel_paths NET_RAW NET_ADMIN' jq -r "$summary" <(accepted --set kernelPaths=true)
	same 'takeover NET_RAW NET_ADMIN' jq -r "$summary" <(accepted --set takeover=true)
}

check_takeover_limits() {
	same 'takeover 10.0.0.0/24 fd00::1 on ib2 ibp*' jq -r '.ConfigMap.data.Corefile | scan("takeover.*")' \
		<(accepted --set takeover=true --set 'takeoverIPs={10.0.0.0/24,fd00::1}' --set 'takeoverInterfaces={ib2,ibp*}')
}

check_inventory_is_unchanged() {
	local fabric=resolver/inventory/testdata/ibnetdiscover awkward=$scratch/awkward
	printf '  10.0.0.4\toss01 # {{ .Values }}: \r\n---\n\n' >"$awkward"
	accepted --set-file "inventory.fabric=$fabric,inventory.hosts=$awkward" >"$scratch/objects"
	jq -j .ConfigMap.data.fabric "$scratch/objects" | cmp - "$fabric"
	jq -j .ConfigMap.data.hosts "$scratch/objects" | cmp - "$awkward"
}

check_monitoring() {
	accepted --values "$full" >"$scratch/objects"
	# shellcheck disable=SC2016 # the variable is jq's
	same 9173 jq '.PodMonitor.spec as $monitor | .DaemonSet.spec.template
		| select(.metadata.labels == $monitor.selector.matchLabels)
		| .spec.containers[].ports[] | select(.name == $monitor.podMetricsEndpoints[].port) | .containerPort' "$scratch/objects"
	same 'prometheus prometheus' jq -r '[.PodMonitor, .PrometheusRule | .metadata.labels.release] | join(" ")' "$scratch/objects"
	same "$(sed -n 's/^ *- alert: //p' deploy/prometheus/alerts.yaml)" jq -r '.PrometheusRule.spec.groups[].rules[].alert // empty' "$scratch/objects"
}

check_sidecar() {
	same pod/kv-0 kubectl create --dry-run=server --validate=strict -o name -f deploy/kubernetes/sidecar.yaml
}
