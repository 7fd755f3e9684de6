{{- $bridges := include "walbridge.bridges" . | fromJson }}
{{- range $key, $bridge := $bridges }}
{{- if $bridge.mirror.enabled }}
{{- if hasKey $bridges (printf "%s-mirror" $key) }}
{{- fail (printf "bridges.%s-mirror has the name of the mirror of bridges.%s. Give it another key." $key $key) }}
{{- end }}
{{- $name := include "walbridge.name" (list $ (printf "%s-mirror" $key)) }}
{{- $pod := dict "root" $ "key" $key "bridge" $bridge "component" "mirror" }}
{{- $storage := $bridge.mirror.storage }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
spec:
  # A warehouse has one writer.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "walbridge.selector" (list $ $key "mirror") | nindent 6 }}
  template:
    metadata: {{- include "walbridge.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "walbridge.podSettings" $pod | nindent 6 }}
      containers:
        - {{- include "walbridge.container" $pod | nindent 10 }}
          args: [mirror, --config, /etc/walbridge/walbridge.toml]
          ports:
            - {name: metrics, containerPort: {{ int $.Values.port }}}
          # It listens once Spark has started, which may include waiting for a cluster.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
      volumes:
        {{- include "walbridge.volumes" $pod | nindent 8 }}
        {{- if $bridge.mirror.hasVolume }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ $storage.existingClaim | default $name | quote }}
        {{- end }}
{{- if and $bridge.mirror.hasVolume (not $storage.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $storage.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $storage.size }}
{{- end }}
{{- end }}
{{- end }}
