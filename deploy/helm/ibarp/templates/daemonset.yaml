{{- $label := splitList "=" .Values.nodeLabel }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- range .Values.rdmaResources }}
  {{- $resources = merge $resources (dict "limits" (dict . 1)) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "ibarp.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ibarp.selector" . | nindent 6 }}
  minReadySeconds: 10 # A server that starts and then dies will stop an update.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "ibarp.selector" . | nindent 8 }}
      {{- if or .Values.options .Values.serverBlocks .Values.takeoverIPs .Values.takeoverInterfaces }}
      annotations:
        # A change of options replaces the pods. A running server would only log a wrong
        # Corefile, but a new pod fails on it, and that stops the update.
        checksum/options: {{ list .Values.options .Values.serverBlocks .Values.takeoverIPs .Values.takeoverInterfaces | toJson | sha256sum | quote }}
      {{- end }}
    spec:
      hostNetwork: true # The server needs the node's IPoIB interfaces and host name.
      dnsPolicy: Default
      automountServiceAccountToken: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toYaml . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toYaml . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        # Your label for nodes with IPoIB.
        {{- merge (dict (first $label) (last $label)) (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: ibarp
          image: {{ toYaml .Values.image }}
          env:
            - name: NODE_IP # The Corefile's prometheus line can use it, as [{$NODE_IP}]:9173.
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          {{- if include "ibarp.exposesMetrics" . }}
          ports:
            - {name: metrics, containerPort: 9173}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_RAW{{ if or .Values.kernelARP .Values.kernelPaths .Values.takeover }}, NET_ADMIN{{ end }}]
            seccompProfile:
              type: RuntimeDefault
          # The limits name your RDMA device plugin's resource for every rail.
          # A rail that is left out has no paths, and no LIDs of legacy hosts.
          resources:
            {{- toYaml $resources | nindent 12 }}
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
          configMap: {name: {{ toYaml .Release.Name }}}
        # Through this folder, the node's own programs reach the control socket and the DNS socket.
        - name: control
          hostPath: {path: /run/ibarp, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ toYaml .Values.stateDir }}, type: DirectoryOrCreate}
