{{- range $key, $bridge := include "walbridge.bridges" . | fromJson }}
{{- $name := include "walbridge.name" (list $ $key) }}
{{- $selector := include "walbridge.selector" (list $ $key "bridge") }}
{{- $pod := dict "root" $ "key" $key "bridge" $bridge "component" "bridge" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
data:
  walbridge.toml: |
    {{- include "walbridge.toml" $bridge.config | nindent 4 }}
  {{- range $module, $source := $bridge.hooks }}
  {{ $module }}.py: {{ toJson $source }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
spec:
  replicas: {{ ternary 2 1 $bridge.standby }}
  # The new pod waits as a standby before the old one is stopped.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata: {{- include "walbridge.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "walbridge.podSettings" $pod | nindent 6 }}
      {{- if not $.Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
      {{- end }}
      containers:
        - {{- include "walbridge.container" $pod | nindent 10 }}
          # Without --standby, two pods would keep taking the slot from each other.
          args: [run, --standby, --config, /etc/walbridge/walbridge.toml]
          ports:
            - {name: metrics, containerPort: {{ int $.Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes: {{- include "walbridge.volumes" $pod | nindent 8 }}
{{- if and $bridge.standby $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # During an outage of Kafka no pod is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
