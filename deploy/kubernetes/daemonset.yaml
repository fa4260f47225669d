# ibarp on every InfiniBand node. Set the image, and the two names marked below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ibarp
  namespace: kube-system
data:
  Corefile: |
    ib.internal:1053 {
        bind 127.0.0.1
        ibarp {
            control /run/ibarp/control.sock
            inventory /etc/ibarp/hosts
        }
        health 127.0.0.1:8173
        ready 127.0.0.1:8174
        prometheus 127.0.0.1:9173
        reload
        errors
    }
  hosts: |
    # Hosts that do not run ibarp, such as storage servers. Edits apply without a restart.
    # 10.0.0.200 oss01
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ibarp
  namespace: kube-system
  labels:
    app.kubernetes.io/name: ibarp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ibarp
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ibarp
    spec:
      hostNetwork: true # for the node's IPoIB interfaces, and its host name
      dnsPolicy: Default
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        # Your label for InfiniBand nodes. This one is Node Feature Discovery's.
        feature.node.kubernetes.io/rdma.available: "true"
        # With NVIDIA's network operator, this takes the pod away while the drivers are reloaded.
        # network.nvidia.com/operator.mofed.wait: "false"
      tolerations:
        - operator: Exists
      containers:
        - name: ibarp
          image: registry.example/ibarp:1.0.0 # built from deploy/Dockerfile
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 512Mi
              # Your RDMA device plugin's resource, which brings /dev/infiniband/umad*.
              # Without it there are no paths, and no LIDs of legacy hosts.
              rdma/hca_shared_devices_a: 1
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 8173, path: /health}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 8174, path: /ready}
          volumeMounts:
            - {name: config, mountPath: /etc/ibarp, readOnly: true}
            - {name: control, mountPath: /run/ibarp}
      volumes:
        - name: config
          configMap: {name: ibarp}
        - name: control
          hostPath: {path: /run/ibarp, type: DirectoryOrCreate}
