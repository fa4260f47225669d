apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ibarp.metadata" . | nindent 2 }}
data:
  Corefile: |
    {{- include "ibarp.corefile" . | nindent 4 }}
  {{- with .Values.inventory }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
