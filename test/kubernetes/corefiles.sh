# shellcheck shell=bash disable=SC2154 # isolated sets scratch, image and chart
# The image's server starts with the chart's ConfigMap. Options that need InfiniBand run in the rig.

# serve NODE_IP [HELM_FLAG...]: starts the server, and waits for the pod's probes.
serve() {
	local root=$scratch/image name variable
	accepted "${@:2}" >"$scratch/objects"
	for name in $(jq -r '.ConfigMap.data | keys[]' "$scratch/objects"); do
		jq -j --arg name "$name" '.ConfigMap.data[$name]' "$scratch/objects" >"$root/etc/ibarp/$name"
	done
	variable=$(container '.env[] | select(.valueFrom.fieldRef.fieldPath == "status.hostIP") | .name')
	env "$variable=$1" unshare --root "$root" /usr/bin/ibarp-coredns -conf /etc/ibarp/Corefile &>"$scratch/ibarp.log" &
	server=$!
	await '' connect "$(container '.readinessProbe.tcpSocket | "\(.host)/\(.port)"')"
	await OK fetch "$(container '.livenessProbe.httpGet | "\(.host):\(.port)\(.path)"')"
}

stop_serving() { kill "$server" && wait "$server"; }
container() { jq -r ".DaemonSet.spec.template.spec.containers[0] | $1" "$scratch/objects"; }
connect() { : <>"/dev/tcp/$1"; }
fetch() { curl --silent --show-error --fail --globoff --max-time 20 "$@"; }
ask() { dig +time=5 +tries=1 -p 1053 @127.0.0.1 "$@"; }
metrics_address() { ss -Hltn 'sport = 9173' | awk '{print $4}'; }

# There is no IPoIB here. The pod is ready all the same, while /ready and the metric say what is wrong.
check_default_corefile() {
	serve 127.0.0.2
	await 'status: SERVFAIL' ask node02.ib.internal
	same 503 curl --silent --output /dev/null --write-out '%{http_code}' 127.0.0.1:8174/ready
	await 'coredns_ibarp_ready 0' fetch 127.0.0.1:9173/metrics
	same 127.0.0.1:9173 metrics_address
	await 'ibarp-0\.0\.0\+ci' cat "$scratch/ibarp.log"
	stop_serving
}

check_full_corefile() {
	local node
	for node in 127.0.0.2 '[::1]'; do
		serve "${node//[][]/}" --values "$full"
		await 'ip=10\.0\.0\.4 ' ask TXT oss01.fabric.example
		await 'ip=10\.0\.0\.8 ' ask TXT archive.fabric.example
		await 'coredns_ibarp_ready 1' fetch "$node:9173/metrics"
		same "$node:9173" metrics_address
		stop_serving
	done
}
