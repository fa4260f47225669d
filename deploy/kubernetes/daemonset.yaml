# ibarp on every InfiniBand node. In your copy, set the image, the node label and the RDMA resources.
# Made from deploy/helm/ibarp by `make manifest`. See docs/reference/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ibarp
  namespace: kube-system
  labels:
    app.kubernetes.io/name: ibarp
data:
  Corefile: |
    ib.internal:1053 {
        bind 127.0.0.1
        ibarp {
            control /run/ibarp/control.sock
            state /var/lib/ibarp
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
  minReadySeconds: 10 # A server that starts and then dies will stop an update.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ibarp
    spec:
      hostNetwork: true # The server needs the node's IPoIB interfaces and host name.
      dnsPolicy: Default
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        # Your label for nodes with IPoIB.
        infiniband: "true"
      tolerations:
        - operator: Exists
      containers:
        - name: ibarp
          image: registry.example/ibarp:1.0.0
          env:
            - name: NODE_IP # The Corefile's prometheus line can use it, as [{$NODE_IP}]:9173.
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
            seccompProfile:
              type: RuntimeDefault
          # The limits name your RDMA device plugin's resource for every rail.
          # A rail that is left out has no paths, and no LIDs of legacy hosts.
          resources:
            limits:
              memory: 512Mi
              rdma/hca_shared_devices_a: 1
            requests:
              cpu: 50m
              memory: 64Mi
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 8173, path: /health}
          # The probe is not /ready, which waits for a link. A node without one would stall every update.
          readinessProbe:
            tcpSocket: {host: 127.0.0.1, port: 1053}
          volumeMounts:
            - {name: config, mountPath: /etc/ibarp, readOnly: true}
            - {name: control, mountPath: /run/ibarp}
            - {name: state, mountPath: /var/lib/ibarp}
      volumes:
        - name: config
          configMap: {name: ibarp}
        # Through this folder, the node's own programs reach the control socket and the DNS socket.
        - name: control
          hostPath: {path: /run/ibarp, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/ibarp-pod, type: DirectoryOrCreate}
