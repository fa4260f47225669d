# Every value that needs no InfiniBand, away from its default.
image: registry.example/ibarp:2.0.0
imagePullSecrets: [registry]
nodeSelector:
  network.nvidia.com/operator.mofed.wait: "false"
tolerations: [{key: gpu, operator: Exists}]
rdmaResources: [rdma/rail0, rdma/rail1]
zone: fabric.example
inventory:
  hosts: null
  storage: |
    10.0.0.4 oss01
options:
  - simulate
  - upstream cluster.example
serverBlocks: |
  cluster.example:1053 {
      bind 127.0.0.1
      hosts {
          10.0.0.8 archive.cluster.example
      }
  }
monitoring:
  podMonitor: true
  alerts: true
  labels: {release: prometheus}
priorityClassName: ""
maxUnavailable: 2
resources:
  limits: {memory: 1Gi}
