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
    {{- $_ := merge $config (dict (first $part) dict) -}}
    {{- $table := get $config (first $part) -}}
    {{- $name := last $part -}}
    {{- /* The names in mirror.catalog_properties and mirror.spark have dots of their own. */ -}}
    {{- if gt (len $part) 2 -}}
      {{- $_ := merge $table (dict (index $part 1) dict) -}}
      {{- $table = get $table (index $part 1) -}}
      {{- $name = slice $part 2 | join "." -}}
    {{- end -}}
    {{- if get $table $name -}}
      {{- fail (printf "%s is in both config and secrets. Keep one." $path) -}}
    {{- end -}}
    {{- $_ := set $table (printf "%s_file" $name) (printf "secrets/%s" $path) -}}
  {{- end -}}

  {{- if $config.monitor.listen -}}
    {{- fail "The chart sets config.monitor.listen, for the probes. Set `port` instead." -}}
  {{- end -}}
  {{- $_ := set $config.monitor "listen" (printf ":%d" (int $.Values.port)) -}}
  {{- if $bridge.mirror.enabled -}}
    {{- if $config.mirror.listen -}}
      {{- fail "The chart sets config.mirror.listen, for the probes. Set `port` instead." -}}
    {{- end -}}
    {{- $_ := set $config.mirror "listen" $config.monitor.listen -}}
    {{- $_ := merge $config.mirror (dict "warehouse" "/var/lib/walbridge/warehouse") -}}
    {{- include "walbridge.placeMirror" (list $key $bridge.mirror $config.mirror) -}}
  {{- end -}}
  {{- $_ := set $bridges $key (set $bridge "config" $config) -}}
{{- end -}}
{{- toJson $bridges -}}
{{- end -}}

{{/* Takes a key of `bridges`, its `mirror` and its `config.mirror`. Sets `hasVolume` in the one, and Spark's addresses in the other. */}}
{{- define "walbridge.placeMirror" -}}
{{- $mirror := index . 1 -}}
{{- $config := index . 2 -}}
{{- $onVolume := regexMatch "^(file:/*)?/var/lib/walbridge(/|$)" (dig "catalog_properties" "warehouse" "" $config | toString) -}}
{{- $_ := set $mirror "hasVolume" (or (not $config.catalog_properties) $onVolume $mirror.storage.existingClaim | empty | not) -}}
{{- with $mirror.cluster -}}
  {{- if .master -}}
    {{- if or $onVolume (not (or $config.catalog_properties $config.catalog)) -}}
      {{- fail (printf "bridges.%s has mirror.cluster.master, whose executors cannot reach the pod's volume. Describe a catalog on an object store in config.mirror.catalog_properties." (index $ 0)) -}}
    {{- end -}}
    {{- $spark := default dict $config.spark -}}
    {{- range $name, $value := dict "spark.master" .master "spark.driver.port" (int .driverPort) "spark.driver.blockManager.port" (int .blockManagerPort) -}}
      {{- if hasKey $spark $name -}}
        {{- fail (printf "The chart sets %s in config.mirror.spark. Use mirror.cluster instead." $name) -}}
      {{- end -}}
      {{- $_ := set $spark $name $value -}}
    {{- end -}}
    {{- $_ := set $config "spark" $spark -}}
  {{- end -}}
{{- end -}}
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
      {{- range $name, $entry := $value -}}
        {{- $inEntry := regexMatch `(?i)password=|://[^/@]*:[^/@]*@` (toString $entry) -}}
        {{- if or $inEntry (regexMatch `(?i)(password|passphrase|secret|token|credential|key\.pem|(secret|access|account)[._-]?(access[._-])?key|(jaas|oauthbearer)\.config)$` $name) -}}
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
