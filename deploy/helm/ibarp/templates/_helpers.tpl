{{/* Do not add to this. A DaemonSet's selector cannot change, and those that are installed have just this label. */}}
{{- define "ibarp.selector" -}}
app.kubernetes.io/name: {{ toYaml .Release.Name }}
{{- end }}

{{- define "ibarp.metadata" -}}
name: {{ toYaml .Release.Name }}
namespace: {{ toYaml .Release.Namespace }}
labels:
  {{- include "ibarp.selector" . | nindent 2 }}
{{- end }}

{{- define "ibarp.monitoringMetadata" -}}
{{ include "ibarp.metadata" . }}
{{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "ibarp.exposesMetrics" -}}
{{ if or .Values.monitoring.expose .Values.monitoring.podMonitor }}true{{ end }}
{{- end }}
