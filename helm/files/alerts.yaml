# A Prometheus rule file. The chart wraps it in a PrometheusRule; it also works as it is.
groups:
  - name: walbridge
    rules:
      - alert: WalbridgeDown
        expr: >-
          max by (namespace, bridge) (max_over_time(walbridge_info[1d]))
          unless max by (namespace, bridge) (walbridge_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.bridge }} answers, and its slot keeps WAL."
          runbook_url: docs/guides/runbooks.md#walbridgedown

      # Over a window, so that a bridge that keeps exiting, and is scraped only now and then, is caught too.
      - alert: WalbridgeNotStreaming
        expr: max by (namespace, bridge) (max_over_time(walbridge_phase{phase="streaming"}[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.bridge }} is streaming."
          runbook_url: docs/guides/runbooks.md#walbridgenotstreaming

      - alert: WalbridgeLagging
        expr: min by (namespace, bridge) (walbridge_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bridge }} is {{ $value | humanizeDuration }} behind PostgreSQL."
          runbook_url: docs/guides/runbooks.md#walbridgelagging

      - alert: WalbridgeRetryingOften
        expr: >-
          sum by (namespace, bridge) (increase(walbridge_retries_total[30m])) > 10
          and on (namespace, bridge) (walbridge_phase{phase="streaming"} == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bridge }} keeps losing a connection."
          runbook_url: docs/guides/runbooks.md#walbridgeretryingoften

      - alert: WalbridgeSlotAtRisk
        expr: >-
          min by (namespace, bridge)
          (walbridge_wal_room_bytes / (walbridge_wal_room_bytes + walbridge_retained_wal_bytes)) < 0.25
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.bridge }} has used over three quarters of max_slot_wal_keep_size."
          runbook_url: docs/guides/runbooks.md#walbridgeslotatrisk

      - alert: WalbridgeRetainingWal
        expr: max by (namespace, bridge) (walbridge_retained_wal_bytes) > 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "PostgreSQL keeps {{ $value | humanize1024 }}B of WAL for {{ $labels.bridge }}."
          runbook_url: docs/guides/runbooks.md#walbridgeretainingwal

      - alert: WalbridgeTableRefused
        expr: max by (namespace, bridge, table) (walbridge_table_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bridge }} does not capture {{ $labels.table }}."
          runbook_url: docs/guides/runbooks.md#walbridgetablerefused

      - alert: WalbridgeTableSetAside
        expr: max by (namespace, bridge, table) (walbridge_table_set_aside) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.bridge }} skips the changes of {{ $labels.table }} because of an error."
          runbook_url: docs/guides/runbooks.md#walbridgetablesetaside

      - alert: WalbridgeDeadLetters
        expr: max by (namespace, bridge, table) (walbridge_table_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} record(s) of {{ $labels.table }} could not be published by {{ $labels.bridge }}."
          runbook_url: docs/guides/runbooks.md#walbridgedeadletters

      - alert: WalbridgeSnapshotNeeded
        expr: >-
          max by (namespace, bridge, table)
          (walbridge_table_incomplete unless walbridge_snapshot_rows_done unless walbridge_table_dead_letters) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bridge }} waits for someone to ask for a snapshot of {{ $labels.table }}."
          runbook_url: docs/guides/runbooks.md#walbridgesnapshotneeded

      - alert: WalbridgeSnapshotStalled
        expr: >-
          count by (namespace, bridge) (walbridge_snapshot_rows_done)
          unless sum by (namespace, bridge) (rate(walbridge_rows_total{operation="snapshot"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A snapshot of {{ $labels.bridge }} has stopped making progress."
          runbook_url: docs/guides/runbooks.md#walbridgesnapshotstalled

      - alert: WalbridgeMirrorDown
        expr: >-
          max by (namespace, bridge) (max_over_time(walbridge_mirror_info[1d]))
          unless max by (namespace, bridge) (max_over_time(walbridge_mirror_phase{phase="mirroring"}[5m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mirror of {{ $labels.bridge }} is not running."
          runbook_url: docs/guides/runbooks.md#walbridgemirrordown

      # Over a window, so that a mirror that keeps exiting at one batch is caught too.
      - alert: WalbridgeMirrorLagging
        expr: min by (namespace, bridge) (min_over_time(walbridge_mirror_lag_seconds[10m])) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The lake of {{ $labels.bridge }} is {{ $value | humanizeDuration }} behind Kafka."
          runbook_url: docs/guides/runbooks.md#walbridgemirrorlagging

      - alert: WalbridgeMirrorCutStale
        expr: >-
          min by (namespace, bridge) (walbridge_mirror_complete_cut_age_seconds) > 3600
          and on (namespace, bridge) walbridge_mirror_table_incomplete
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last complete cut of {{ $labels.bridge }} is {{ $value | humanizeDuration }} old."
          runbook_url: docs/guides/runbooks.md#walbridgemirrorcutstale

      - alert: WalbridgeMirrorTableSetAside
        expr: max by (namespace, bridge, table) (walbridge_mirror_table_set_aside) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The mirror of {{ $labels.bridge }} skips the changes of {{ $labels.table }}."
          runbook_url: docs/guides/runbooks.md#walbridgemirrortablesetaside
