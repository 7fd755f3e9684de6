{{/* Takes the root and a suffix. A name that is too long keeps a digest, so that it stays distinct. */}}
{{- define "walbridge.name" -}}
{{- $name := printf "%s-%s" (index . 0).Release.Name (index . 1) | replace "." "-" -}}
{{- if gt (len $name) 52 -}}
{{- printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "walbridge.releaseSelector" -}}
app.kubernetes.io/name: walbridge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "walbridge.labels" -}}
{{ include "walbridge.releaseSelector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes the root, a key of `bridges`, and "bridge" or "mirror". */}}
{{- define "walbridge.selector" -}}
{{ include "walbridge.releaseSelector" (index . 0) }}
app.kubernetes.io/component: {{ index . 2 }}
walbridge/bridge: {{ index . 1 | quote }}
{{- end -}}
