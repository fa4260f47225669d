# shellcheck shell=bash disable=SC2154 # The script "isolated" sets scratch, image and chart.
# Checks what the chart makes of its values.

readonly full=test/kubernetes/testdata/full.yaml

check_lint() {
	helm lint --quiet --strict "$chart" --set "image=$image"
	helm lint --quiet --strict "$chart" --values "$full"
}

# refused TEXT HELM_FLAG...
# Requires that the chart refuses these values, with an error that has the text.
refused() {
	local want=$1 error
	shift
	if error=$(render "$@" 2>&1); then
		fail "the chart accepts $*"
	fi
	[[ $error == *"$want"* ]] || fail "$*" "want: $want" "got:  $error"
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

# The schema lists the plugin's options, so that it can catch a misspelt one. It must allow each that the manual has.
check_documented_options() {
	local options
	# grep leaves out those that the chart sets itself, and those that would give all nodes one identity.
	options=$(sed -n '/^ibarp \[ZONES/,/^}/s/^ \+\([a-z_]\+\).*/\1/p' plugin/README.md |
		grep -vxE 'control|inventory|kernel_arp|kernel_paths|traps|takeover|state|name|guid' | paste -sd,)
	render --set "options={$options}" >/dev/null
}

# A wrong resource name leaves the pods Pending, so the notes must name the usual ones.
check_notes() {
	local notes text
	notes=$(helm install ibarp "$chart" --dry-run=client --set "image=$image" --set 'rdmaResources={rdma/rail0}' | sed -n '/^NOTES:/,$p')
	for text in rdma/rail0 rdma/hca_shared_devices_a rdma/rdma_shared_device_a .status.allocatable; do
		[[ $notes == *"$text"* ]] || fail "the notes lack $text:" "$notes"
	done
}

check_capabilities() {
	local summary='
		def options: .ConfigMap.data.Corefile | scan("(?m)^ +(kernel_arp|kernel_paths|traps on a b|takeover)$")[];
		def capabilities: .DaemonSet.spec.template.spec.containers[].securityContext.capabilities.add[];
		[options, capabilities] | join(" ")'
	expect_output 'NET_RAW' jq -r "$summary" <(stored_objects)
	expect_output 'kernel_arp NET_RAW NET_ADMIN' jq -r "$summary" <(stored_objects --set kernelARP=true)
	expect_output 'traps on a b NET_RAW' jq -r "$summary" <(stored_objects --set 'trapNodes={a,b}')
	expect_output 'kernel_paths NET_RAW NET_ADMIN' jq -r "$summary" <(stored_objects --set kernelPaths=true)
	expect_output 'takeover NET_RAW NET_ADMIN' jq -r "$summary" <(stored_objects --set takeover=true)
}

check_takeover_limits() {
	expect_output 'takeover 10.0.0.0/24 fd00::1 on ib2 ibp*' jq -r '.ConfigMap.data.Corefile | scan("takeover.*")' \
		<(stored_objects --set takeover=true --set 'takeoverIPs={10.0.0.0/24,fd00::1}' --set 'takeoverInterfaces={ib2,ibp*}')
}

check_inventory_is_unchanged() {
	local fabric=resolver/inventory/testdata/ibnetdiscover awkward=$scratch/awkward
	printf '  10.0.0.4\toss01 # {{ .Values }}: \r\n---\n\n' >"$awkward"
	stored_objects --set-file "inventory.fabric=$fabric,inventory.hosts=$awkward" >"$scratch/objects"
	jq -j .ConfigMap.data.fabric "$scratch/objects" | cmp - "$fabric"
	jq -j .ConfigMap.data.hosts "$scratch/objects" | cmp - "$awkward"
}

check_monitoring() {
	stored_objects --values "$full" >"$scratch/objects"
	# The PodMonitor must select the pods, and name their port for metrics.
	# shellcheck disable=SC2016 # The variable is jq's.
	expect_output 9173 jq '.PodMonitor.spec as $monitor | .DaemonSet.spec.template
		| select(.metadata.labels == $monitor.selector.matchLabels)
		| .spec.containers[].ports[] | select(.name == $monitor.podMetricsEndpoints[].port) | .containerPort' "$scratch/objects"
	expect_output 'prometheus prometheus' jq -r '[.PodMonitor, .PrometheusRule | .metadata.labels.release] | join(" ")' "$scratch/objects"

	local alerts
	alerts=$(sed -n 's/^ *- alert: //p' deploy/prometheus/alerts.yaml)
	expect_output "$alerts" jq -r '.PrometheusRule.spec.groups[].rules[].alert // empty' "$scratch/objects"
}

check_sidecar() {
	expect_output pod/kv-0 kubectl create --dry-run=server --validate=strict -o name -f deploy/kubernetes/sidecar.yaml
}
