{{- with .Values.serviceAccountAnnotations }}
{{- if $.Values.serviceAccountName }}
{{- fail "serviceAccountName names an account of yours, and serviceAccountAnnotations makes one. Keep one." }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "walbridge.name" (list $ "walbridge") }}
  labels: {{- include "walbridge.labels" $ | nindent 4 }}
  annotations: {{- toYaml . | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
