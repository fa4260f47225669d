# Node Feature Discovery gives its label to a RoCE node too.
apiVersion: v1
kind: Node
metadata:
  name: ib1
  labels: {feature.node.kubernetes.io/rdma.available: "true", infiniband: "true"}
---
apiVersion: v1
kind: Node
metadata:
  name: ib2
  labels: {feature.node.kubernetes.io/rdma.available: "true", infiniband: "true", network.nvidia.com/operator.mofed.wait: "false"}
spec:
  taints: [{key: gpu, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: roce
  labels: {feature.node.kubernetes.io/rdma.available: "true"}
---
apiVersion: v1
kind: Node
metadata:
  name: storage
  labels: {site.example/fabric: storage}
---
# These two stand in for the Prometheus Operator's, without its schemas.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PodMonitor, plural: podmonitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: prometheusrules.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PrometheusRule, plural: prometheusrules}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
