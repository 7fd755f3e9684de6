{{/* As JSON: each entry of `bridges`, merged over the shared values and checked. */}}
{{- define "walbridge.bridges" -}}
{{- $bridges := dict -}}
{{- $taken := dict -}}
{{- range $key, $own := .Values.bridges -}}
  {{- $shared := pick $.Values "config" "secrets" "files" "hooks" "env" "standby" "resources" "mirror" | deepCopy -}}
  {{- $bridge := mergeOverwrite $shared (deepCopy $own) -}}
  {{- $config := merge $bridge.config (dict "name" $key "monitor" dict "mirror" dict) -}}
  {{- include "walbridge.refuseSecrets" $config -}}

  {{- $slot := dig "postgres" "slot" (printf "walbridge_%s" (regexReplaceAll "[.-]" (lower $config.name) "_")) $config -}}
  {{- range $claim := list (printf "name %s" $config.name) (printf "slot %s" $slot) -}}
    {{- if hasKey $taken $claim -}}
      {{- fail (printf "bridges.%s and bridges.%s both have the %s. Give each its own." (get $taken $claim) $key $claim) -}}
    {{- end -}}
    {{- $_ := set $taken $claim $key -}}
  {{- end -}}

  {{- $required := list "postgres.dsn" "kafka.bootstrap_servers" -}}
  {{- range $output := prepend (default list $config.outputs) (default dict $config.format) -}}
    {{- if has "avro" (list (default "avro" $output.encoding) $output.key_encoding) -}}
      {{- $required = append $required "registry.url" -}}
    {{- end -}}
  {{- end -}}
  {{- range $path := $required -}}
    {{- $part := splitList "." $path -}}
    {{- if not (or (dig (first $part) (last $part) "" $config) (hasKey $bridge.secrets $path)) -}}
      {{- fail (printf "bridges.%s needs config.%s." $key $path) -}}
    {{- end -}}
  {{- end -}}

  {{- range $path, $_ := $bridge.secrets -}}
    {{- $part := splitList "." $path -}}
    {{- if dig (first $part) (last $part) "" $config -}}
      {{- fail (printf "%s is in both config and secrets. Keep one." $path) -}}
    {{- end -}}
    {{- $_ := mergeOverwrite $config (dict (first $part) (dict (printf "%s_file" (last $part)) (printf "secrets/%s" $path))) -}}
  {{- end -}}

  {{- if $config.monitor.listen -}}
    {{- fail "The chart sets config.monitor.listen, for the probes. Set `port` instead." -}}
  {{- end -}}
  {{- $_ := set $config.monitor "listen" (printf ":%d" (int $.Values.port)) -}}
  {{- if $bridge.mirror.enabled -}}
    {{- $_ := merge $config.mirror (dict "warehouse" "/var/lib/walbridge/warehouse") -}}
  {{- end -}}
  {{- $_ := set $bridges $key (set $bridge "config" $config) -}}
{{- end -}}
{{- toJson $bridges -}}
{{- end -}}

{{/* The messages name the key and never its value. */}}
{{- define "walbridge.refuseSecrets" -}}
{{- range $section, $settings := omit . "name" "outputs" -}}
  {{- range $key, $value := $settings -}}
    {{- $inText := and (kindIs "string" $value) (regexMatch `password\s*=|://[^/@]*:[^/@]*@` (toString $value)) -}}
    {{- if or $inText (regexMatch "(password|token|secret|hash_key|signing_key)$" $key) -}}
      {{- fail (printf "config.%s.%s holds a secret, and would put it in a ConfigMap. Name a Secret under `secrets` instead." $section $key) -}}
    {{- end -}}
    {{- if and (kindIs "map" $value) (ne $key "message_keys") -}}
      {{- range $name, $_ := $value -}}
        {{- if regexMatch `(?i)(password|passphrase|secret|token|credential|key\.pem|(secret|access|account)[._-]?(access[._-])?key|(jaas|oauthbearer)\.config)$` $name -}}
          {{- fail (printf "%s in config.%s.%s holds a secret, and would put it in a ConfigMap. Use `secrets`, `files`, or `env` with a secretKeyRef." $name $section $key) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Helm's toToml would write 604800000 as a float, which Kafka refuses. JSON's scalars and lists are TOML too. */}}
{{- define "walbridge.toml" -}}
name = {{ toJson .name }}
{{- range $section, $settings := omit . "name" "outputs" }}
{{- if $settings }}

[{{ $section }}]
{{- range $key, $value := $settings }}{{ include "walbridge.tomlKey" (list $key $value) }}{{ end }}
{{- end }}
{{- end }}
{{- range $output := .outputs }}

[[outputs]]
{{- range $key, $value := $output }}{{ include "walbridge.tomlKey" (list $key $value) }}{{ end }}
{{- end }}
{{- end -}}

{{/* Takes a key and its value. A map, however deep, becomes a line with a dotted key for each entry. */}}
{{- define "walbridge.tomlKey" -}}
{{- $key := first . -}}
{{- if kindIs "map" (last .) }}
{{- range $name, $entry := last . }}{{ include "walbridge.tomlKey" (list (printf "%s.%s" $key (toJson $name)) $entry) }}{{ end }}
{{- else }}
{{ $key }} = {{ toJson (last .) }}
{{- end }}
{{- end -}}
