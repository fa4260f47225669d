{{- if .Values.monitoring.podMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "ibarp.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ibarp.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The alerts expect this job, and name a node by its instance.
      relabelings:
        - {action: replace, targetLabel: job, replacement: ibarp}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
