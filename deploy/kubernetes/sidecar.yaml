# A pod with an IPoIB child interface of its own. The ibarp sidecar gives it the name
# kv-0.ib.internal on the whole fabric. Set the two images, the network and the resource.
# The network must turn proxy_arp off: see docs/guide/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: kv-0
  annotations:
    k8s.v1.cni.cncf.io/networks: ipoib # your NetworkAttachmentDefinition for ipoib-cni
spec:
  initContainers:
    - name: ibarp
      image: registry.example/ibarp:1.0.0
      restartPolicy: Always # a sidecar, which starts before the application and stops after it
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
      volumeMounts:
        - {name: control, mountPath: /run/ibarp}
  containers:
    - name: application
      image: registry.example/kv:1.0.0
      resources:
        limits:
          rdma/hca_shared_devices_a: 1
  volumes:
    - name: control
      emptyDir: {}
