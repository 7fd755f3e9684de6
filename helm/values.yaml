# The bridges of this release, by name; at least one. The name is the prefix of a bridge's topics.
# An entry may override any of the keys from `config` to `mirror` below: maps are merged, lists replaced.
#   shop: {}
#   billing:
#     config:
#       postgres:
#         tables: ["billing.*"]
bridges: {}

# walbridge.toml, as YAML; docs/reference/configuration.md lists the keys. It goes into a ConfigMap, so secrets are refused.
config:
  monitor:
    log_format: json

# Secret configuration keys, taken from Secrets that you have made.
#   postgres.password: {name: walbridge-postgres, key: password}
#   mirror.catalog_properties.s3.secret-access-key: {name: walbridge-lake, key: secret-key}
secrets: {}

# Certificates and keys, taken from Secrets. Each appears as /etc/walbridge/files/<its name here>.
#   ca.pem: {name: company-ca, key: ca.crt}
files: {}

# Python modules for `transform`, by name. Each appears beside the configuration as <name>.py.
#   helm install ... --set-file hooks.shop_hooks=shop_hooks.py
hooks: {}

# More environment variables, in Kubernetes' form.
env: []

# Run a second instance, which takes over when the first stops.
standby: false

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

mirror:
  # Run `walbridge mirror` beside the bridge.
  enabled: false
  image:
    # Built from the Dockerfile's `mirror` target.
    repository: walbridge-mirror
    tag: ""
    pullPolicy: IfNotPresent
  resources:
    requests:
      cpu: "1"
      memory: 2Gi
    limits:
      memory: 4Gi
  # Holds the warehouse, unless config.mirror.catalog_properties puts it elsewhere. A claim that the chart makes outlives the release.
  storage:
    existingClaim: ""
    size: 20Gi
    storageClassName: ""
  # Submit the job to a standalone Spark cluster. The mirror's pod is then its driver.
  cluster:
    # spark://spark-master:7077
    master: ""
    # Executors connect to these ports of the pod.
    driverPort: 7078
    blockManagerPort: 7079
    # With networkPolicy, the peers that may do so. Empty: all.
    from: []

image:
  # Built from the Dockerfile, and pushed to a registry of yours.
  repository: walbridge
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Of /metrics, /healthz and /readyz, in the pods of bridges and mirrors.
port: 9187

# An existing account, for workload identity. No API token is mounted.
serviceAccountName: ""
# Or have the chart make an account, <release>-walbridge, with these annotations.
#   eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/walbridge
serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Default: a bridge and its standby prefer different nodes.
affinity: {}
priorityClassName: ""
terminationGracePeriodSeconds: 60
# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault

# The next two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your people can read docs/guides/runbooks.md. Alerts link to their entries there.
  runbookUrl: docs/guides/runbooks.md

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port. Empty: all.
  metricsFrom: []
  # Egress rules for PostgreSQL, Kafka, the registry and the lake; DNS is added. Empty: egress is not limited.
  egress: []

# Made for each bridge that has a standby.
podDisruptionBudget:
  enabled: false
