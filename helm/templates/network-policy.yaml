{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "walbridge.name" (list . "walbridge") }}
  labels: {{- include "walbridge.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "walbridge.releaseSelector" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if .Values.networkPolicy.egress }}
    - Egress
    {{- end }}
  ingress:
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- range $key, $bridge := include "walbridge.bridges" . | fromJson }}
{{- if and $.Values.networkPolicy.enabled $bridge.mirror.enabled (dig "cluster" "master" "" $bridge.mirror) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "walbridge.name" (list $ (printf "%s-mirror" $key)) }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "walbridge.selector" (list $ $key "mirror") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ int $bridge.mirror.cluster.driverPort }}
        - port: {{ int $bridge.mirror.cluster.blockManagerPort }}
      {{- with $bridge.mirror.cluster.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
