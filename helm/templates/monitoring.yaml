{{- $name := include "walbridge.name" (list . "metrics") }}
{{- $labels := include "walbridge.labels" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  clusterIP: None
  # A bridge that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector:
    {{- include "walbridge.releaseSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.port }}, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge dict $labels .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "walbridge.releaseSelector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $names := list }}
{{- range include "walbridge.bridges" . | fromJson }}
{{- $names = append $names (replace "." "[.]" .config.name) }}
{{- end }}
{{- /* Each release alerts about its own bridges only, so every metric gets these matchers. */}}
{{- $own := printf `${0}{namespace="%s",bridge=~"%s"}` .Release.Namespace (join "|" $names) }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set . "expr" (regexReplaceAll `walbridge_\w+` .expr $own | replace "}{" ",") }}
{{- $_ := set .annotations "runbook_url" (replace "docs/guides/runbooks.md" $.Values.prometheusRule.runbookUrl .annotations.runbook_url) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge dict $labels .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}.dashboard
  labels: {{- merge dict $labels .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  walbridge.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
