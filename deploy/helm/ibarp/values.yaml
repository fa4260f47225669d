# Where you pushed the image of `make image`, with its tag or digest. Required.
image: ""
# Names of Secrets for its registry.
imagePullSecrets: []

# The label that you give to nodes with IPoIB, as `kubectl label` takes it.
nodeLabel: infiniband=true
# Further labels that a node must have.
nodeSelector: {}
tolerations:
  - operator: Exists

# The resources of your RDMA device plugin, which give the pod /dev/infiniband/umad*. They must
# cover every rail: a rail that is left out has no paths, and no LIDs of legacy hosts.
#
# Each site picks its own names. This default is from the shared device plugin's example, and
# the examples of NVIDIA's network operator have rdma/rdma_shared_device_a. To list a node's:
#   kubectl get node NODE -o jsonpath='{.status.allocatable}'
rdmaResources:
  - rdma/hca_shared_devices_a

zone: ib.internal

# The contents of inventory files, by name. Together they must be under 1 MiB.
inventory:
  hosts: |
    # Hosts that do not run ibarp, such as storage servers. Edits apply without a restart.
    # 10.0.0.200 oss01

# The Corefile's kernel_arp, kernel_paths and takeover. Each adds the capability NET_ADMIN.
kernelARP: false
kernelPaths: false
takeover: false
# Under takeover, the IPs or prefixes that may move, and patterns of the interfaces that may hold them. Empty means all.
takeoverIPs: []
takeoverInterfaces: []

# The names of the two or three nodes that get the Corefile's traps.
trapNodes: []

# The node's folder for what a server must remember across a restart. It differs from the
# package's /var/lib/ibarp, which belongs to a user that the pod does not run as.
stateDir: /var/lib/ibarp-pod

# Further lines of the Corefile's ibarp block, such as "interfaces ib0 ib1".
options: []
# Further server blocks, such as the one on port 1053 that `upstream` needs.
serverBlocks: ""

monitoring:
  # Serve the metrics on port 9173 of the node's IP, instead of on loopback.
  expose: false
  # For the Prometheus Operator: a PodMonitor, which implies expose, and a PrometheusRule.
  podMonitor: false
  alerts: false
  # The labels by which your Prometheus selects those two.
  labels: {}

priorityClassName: system-node-critical
maxUnavailable: 10%
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi
