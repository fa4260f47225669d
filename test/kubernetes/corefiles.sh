# shellcheck shell=bash disable=SC2154 # The script "isolated" sets scratch, image and chart.
# Starts the image's server with the chart's ConfigMap. The rig tests the options that need InfiniBand.

# serve NODE_IP [HELM_FLAG...]
# Starts the server, and waits until the pod's probes would pass.
serve() {
	local node_ip=$1 root=$scratch/image name variable readiness liveness
	shift
	stored_objects "$@" >"$scratch/objects"
	for name in $(jq -r '.ConfigMap.data | keys[]' "$scratch/objects"); do
		jq -j --arg name "$name" '.ConfigMap.data[$name]' "$scratch/objects" >"$root/etc/ibarp/$name"
	done
	variable=$(container '.env[] | select(.valueFrom.fieldRef.fieldPath == "status.hostIP") | .name')
	env "$variable=$node_ip" unshare --root "$root" /usr/bin/ibarp-coredns -conf /etc/ibarp/Corefile &>"$scratch/ibarp.log" &
	server=$!

	readiness=$(container '.readinessProbe.tcpSocket | "\(.host)/\(.port)"')
	liveness=$(container '.livenessProbe.httpGet | "\(.host):\(.port)\(.path)"')
	await '' connect "$readiness"
	await OK fetch "$liveness"
}

stop_serving() {
	kill "$server"
	wait "$server"
}

# container JQ_FILTER
# Applies a filter to the container that serve has started.
container() { jq -r ".DaemonSet.spec.template.spec.containers[0] | $1" "$scratch/objects"; }

# connect HOST/PORT
connect() { : <>"/dev/tcp/$1"; }

fetch() { curl --silent --show-error --fail --globoff --max-time 20 "$@"; }
ask() { dig +time=5 +tries=1 -p 1053 @127.0.0.1 "$@"; }
metrics_address() { ss -Hltn 'sport = 9173' | awk '{print $4}'; }

# There is no IPoIB here. The pod is ready all the same, while /ready and the metric say what is wrong.
check_default_corefile() {
	serve 127.0.0.2
	await 'status: SERVFAIL' ask node02.ib.internal
	expect_output 503 curl --silent --output /dev/null --write-out '%{http_code}' 127.0.0.1:8174/ready
	await 'coredns_ibarp_ready 0' fetch 127.0.0.1:9173/metrics
	expect_output 127.0.0.1:9173 metrics_address
	[[ -S $scratch/image/run/ibarp/dns.sock ]] || fail "the server has made no socket for the node's NSS module"
	await 'ibarp-0\.0\.0\+ci' cat "$scratch/ibarp.log"
	stop_serving
}

check_full_corefile() {
	try_full_corefile 127.0.0.2 127.0.0.2:9173
	try_full_corefile ::1 '[::1]:9173'
}

# try_full_corefile NODE_IP METRICS_ADDRESS
try_full_corefile() {
	serve "$1" --values "$full"
	await 'ip=10\.0\.0\.4 ' ask TXT oss01.fabric.example
	await 'ip=10\.0\.0\.8 ' ask TXT archive.fabric.example
	await 'coredns_ibarp_ready 1' fetch "$2/metrics"
	expect_output "$2" metrics_address
	stop_serving
}
