{{- define "ibarp.corefile" -}}
{{ .Values.zone }}:1053 {
    bind 127.0.0.1
    ibarp {
        control /run/ibarp/control.sock
        state /var/lib/ibarp
        {{- with .Values.inventory }}
        inventory{{ range keys . | sortAlpha }} /etc/ibarp/{{ . }}{{ end }}
        {{- end }}
        {{- if .Values.kernelARP }}
        kernel_arp
        {{- end }}
        {{- with .Values.trapNodes }}
        traps on {{ join " " . }}
        {{- end }}
        {{- if .Values.kernelPaths }}
        kernel_paths
        {{- end }}
        {{- if .Values.takeover }}
        takeover{{ range .Values.takeoverIPs }} {{ . }}{{ end }}{{ with .Values.takeoverInterfaces }} on {{ join " " . }}{{ end }}
        {{- end }}
        {{- range .Values.options }}
        {{ . }}
        {{- end }}
    }
    health 127.0.0.1:8173
    ready 127.0.0.1:8174
    prometheus {{ if include "ibarp.exposesMetrics" . }}[{$NODE_IP}]{{ else }}127.0.0.1{{ end }}:9173
    reload
    errors
}
{{- with .Values.serverBlocks }}
{{ trim . }}
{{- end }}
{{- end }}
