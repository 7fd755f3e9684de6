{{/* What the pods of a bridge and of its mirror share. Each takes a dict of root, key, bridge and component. */}}

{{- define "walbridge.podMetadata" -}}
{{- $values := .root.Values -}}
{{- $selector := include "walbridge.selector" (list .root .key .component) | fromYaml -}}
{{- $checksum := dict "checksum/config" (include "walbridge.toml" .bridge.config | sha256sum) -}}
{{- if and .bridge.hooks (eq .component "bridge") -}}
{{- $_ := set $checksum "checksum/hooks" (toJson .bridge.hooks | sha256sum) -}}
{{- end -}}
labels: {{- merge $selector $values.podLabels | toYaml | nindent 2 }}
annotations: {{- merge $checksum $values.podAnnotations | toYaml | nindent 2 }}
{{- end -}}

{{- define "walbridge.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .root.Values.podSecurityContext | nindent 2 }}
terminationGracePeriodSeconds: {{ int .root.Values.terminationGracePeriodSeconds }}
{{- if .root.Values.serviceAccountAnnotations }}
serviceAccountName: {{ include "walbridge.name" (list .root "walbridge") }}
{{- end }}
{{- range $name := list "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.root.Values $name }}
{{ $name }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "walbridge.container" -}}
{{- $own := ternary .bridge.mirror (dict "image" .root.Values.image "resources" .bridge.resources) (eq .component "mirror") -}}
name: {{ .component }}
image: {{ printf "%s:%s" $own.image.repository ($own.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $own.image.pullPolicy }}
{{- $env := default list .bridge.env }}
{{- if and (eq .component "mirror") (dig "cluster" "master" "" .bridge.mirror) }}
{{- /* Executors call the driver back, and cannot resolve a pod's name. */}}
{{- range list "SPARK_LOCAL_HOSTNAME" "SPARK_LOCAL_IP" }}
{{- $env = prepend $env (dict "name" . "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP"))) }}
{{- end }}
{{- end }}
{{- with $env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml $own.resources | nindent 2 }}
# The error and its remedy then show in `kubectl describe pod`.
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
volumeMounts:
  - {name: config, mountPath: /etc/walbridge, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if and (eq .component "mirror") .bridge.mirror.hasVolume }}
  - {name: data, mountPath: /var/lib/walbridge}
  {{- end }}
{{- end -}}

{{- define "walbridge.volumes" -}}
- name: tmp
  emptyDir: {}
- name: config
  projected:
    # 0440: libpq refuses a key that others can read.
    defaultMode: 288
    sources:
      - configMap:
          name: {{ include "walbridge.name" (list .root .key) }}
      {{- range $folder := list "secrets" "files" }}
      {{- range $name, $source := get $.bridge $folder }}
      {{- if or (eq $.component "mirror") (eq $folder "files") (not (hasPrefix "mirror." $name)) }}
      - secret:
          name: {{ $source.name | quote }}
          items:
            - {key: {{ $source.key | quote }}, path: {{ printf "%s/%s" $folder $name | quote }}}
      {{- end }}
      {{- end }}
      {{- end }}
{{- end -}}
