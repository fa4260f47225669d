{{- /* These checks give clearer errors than values.schema.json could. This file renders nothing. */ -}}

{{- if not .Values.image }}
  {{- fail "set image to where you pushed the image of `make image`, such as registry.example/ibarp:1.0.0" }}
{{- end }}

{{- if .Values.kernelPaths }}
  {{- if not .Values.rdmaResources }}
    {{- fail "kernelPaths needs paths, so rdmaResources cannot be empty" }}
  {{- end }}
  {{- range .Values.options }}
    {{- if regexMatch "^(simulate|interfaces +none|paths +off)( |$)" . }}
      {{- fail (printf "kernelPaths needs real paths, so it cannot go with the option '%s'" .) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and (not .Values.takeover) (or .Values.takeoverIPs .Values.takeoverInterfaces) }}
  {{- fail "takeoverIPs and takeoverInterfaces need takeover: true" }}
{{- end }}

{{- $bytes := len (include "ibarp.corefile" .) }}
{{- range $name, $text := .Values.inventory }}
  {{- if eq $name "Corefile" }}
    {{- fail "an inventory file cannot be named Corefile" }}
  {{- end }}
  {{- $bytes = add $bytes (len $text) }}
{{- end }}
{{- if ge $bytes 1048576 }}
  {{- fail (printf "inventory and the Corefile have %d bytes, and a ConfigMap holds 1 MiB" $bytes) }}
{{- end }}
