# Two bridges share one database's tables. Each has its own slot, topics and standby.
bridges:
  orders:
    config:
      postgres:
        tables: ["public.orders", "public.order_lines"]
    mirror:
      enabled: true
  events:
    config:
      postgres:
        tables: ["public.events"]
      kafka:
        partitions: 12

standby: true

config:
  postgres:
    dsn: host=db dbname=shop user=walbridge sslmode=verify-full sslrootcert=/etc/walbridge/files/ca.pem
  kafka:
    bootstrap_servers: [kafka-0:9093, kafka-1:9093]
    topic_config:
      retention.ms: 604800000
    properties:
      security.protocol: SASL_SSL
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: walbridge
      ssl.ca.location: files/ca.pem
  registry:
    url: https://registry:8081
    username: walbridge
    ca_file: files/ca.pem

secrets:
  postgres.password: {name: walbridge-postgres, key: password}
  kafka.sasl_password: {name: walbridge-kafka, key: password}
  registry.password: {name: walbridge-registry, key: password}

files:
  ca.pem: {name: company-ca, key: ca.crt}

serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
dashboard:
  enabled: true
podDisruptionBudget:
  enabled: true
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress:
    - ports: [{port: 5432}, {port: 9093}, {port: 8081}]
