# For `promtool test rules`. Each check lists all the alerts that fire at that time.
rule_files: [../../helm/files/alerts.yaml]
evaluation_interval: 1m
tests:
  # A pod is replaced at 10m, which is no outage. Its successor goes at 30m.
  - interval: 1m
    input_series:
      - series: 'walbridge_info{namespace="data",bridge="shop",pod="a"}'
        values: 1x10 stale
      - series: 'walbridge_info{namespace="data",bridge="shop",pod="b"}'
        values: _x12 1x18 stale
    promql_expr_test:
      - eval_time: 25m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeDown"}', value: 1}

  # A standby beside a leader is fine, until the leader stops streaming at 20m.
  - interval: 1m
    input_series:
      - series: 'walbridge_phase{namespace="data",bridge="shop",phase="streaming",pod="a"}'
        values: 1x20 0x20
      - series: 'walbridge_phase{namespace="data",bridge="shop",phase="streaming",pod="b"}'
        values: 0x40
    promql_expr_test:
      - eval_time: 24m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeNotStreaming"}', value: 1}

  # A short burst of lag, then a lasting one.
  - interval: 1m
    input_series:
      - series: 'walbridge_lag_seconds{namespace="data",bridge="shop"}'
        values: 1x4 400x4 1x9 400+60x20
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeLagging"}', value: 1}

  # A retry every minute, with streaming in between.
  - interval: 1m
    input_series:
      - series: 'walbridge_retries_total{namespace="data",bridge="shop"}'
        values: 0+1x60
      - series: 'walbridge_phase{namespace="data",bridge="shop",phase="streaming"}'
        values: 1x60
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeRetryingOften"}', value: 1}

  # One outage, with many retries, that ends at 20m.
  - interval: 1m
    input_series:
      - series: 'walbridge_retries_total{namespace="data",bridge="shop"}'
        values: 0+2x20 40x60
      - series: 'walbridge_phase{namespace="data",bridge="shop",phase="streaming"}'
        values: 0x20 1x60
    promql_expr_test:
      - eval_time: 45m
        expr: *firing
        exp_samples: []
      - eval_time: 55m
        expr: *firing
        exp_samples: []

  # The slot uses up its room.
  - interval: 1m
    input_series:
      - series: 'walbridge_retained_wal_bytes{namespace="data",bridge="shop"}'
        values: 0+100x10
      - series: 'walbridge_wal_room_bytes{namespace="data",bridge="shop"}'
        values: 1000-100x10
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeSlotAtRisk"}', value: 1}

  # With no limit there is no room to report, and only the size alerts.
  - interval: 1m
    input_series:
      - series: 'walbridge_retained_wal_bytes{namespace="data",bridge="shop"}'
        values: 0+1000000000x40
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeRetainingWal"}', value: 1}

  # A refused table is mended at 10m.
  - interval: 1m
    input_series:
      - series: 'walbridge_table_refused{namespace="data",bridge="shop",table="public.t"}'
        values: 1x10 stale
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeTableRefused"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples: []

  # A table is set aside until 10m. Another has dead letters, which call for mending and not for a snapshot.
  - interval: 1m
    input_series:
      - series: 'walbridge_table_set_aside{namespace="data",bridge="shop",table="public.t"}'
        values: 1x10 stale
      - series: 'walbridge_table_dead_letters{namespace="data",bridge="shop",table="public.u"}'
        values: 2x30
      - series: 'walbridge_table_incomplete{namespace="data",bridge="shop",table="public.u"}'
        values: 1x30
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeTableSetAside"}', value: 1}
          - {labels: '{alertname="WalbridgeDeadLetters"}', value: 1}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeDeadLetters"}', value: 1}

  # An incomplete table with no snapshot under way.
  - interval: 1m
    input_series:
      - series: 'walbridge_table_incomplete{namespace="data",bridge="shop",table="public.t"}'
        values: 1x30
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeSnapshotNeeded"}', value: 1}

  # A snapshot moves for 40m and then stalls. A second table waits its turn.
  - interval: 1m
    input_series:
      - series: 'walbridge_table_incomplete{namespace="data",bridge="shop",table="public.t"}'
        values: 1x80
      - series: 'walbridge_snapshot_rows_done{namespace="data",bridge="shop",table="public.t"}'
        values: 0+10x40 400x40
      - series: 'walbridge_snapshot_rows_done{namespace="data",bridge="shop",table="public.u"}'
        values: 0x80
      - series: 'walbridge_rows_total{namespace="data",bridge="shop",table="public.t",operation="snapshot"}'
        values: 0+10x40 400x40
    promql_expr_test:
      - eval_time: 40m
        expr: *firing
        exp_samples: []
      - eval_time: 75m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeSnapshotStalled"}', value: 1}

  # The mirror waits for Kafka for three minutes, and goes away at 30m.
  - interval: 1m
    input_series:
      - series: 'walbridge_mirror_info{namespace="data",bridge="shop"}'
        values: 1x30 stale
      - series: 'walbridge_mirror_phase{namespace="data",bridge="shop",phase="mirroring"}'
        values: 1x10 0x2 1x16 stale
    promql_expr_test:
      - eval_time: 28m
        expr: *firing
        exp_samples: []
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeMirrorDown"}', value: 1}

  # A backlog that is worked off, then one that grows.
  - interval: 1m
    input_series:
      - series: 'walbridge_mirror_lag_seconds{namespace="data",bridge="shop"}'
        values: 2000-200x9 10x20 1000+60x30
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples: []
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeMirrorLagging"}', value: 1}

  # A snapshot of half an hour, then one that does not end.
  - interval: 1m
    input_series:
      - series: 'walbridge_mirror_complete_cut_age_seconds{namespace="data",bridge="shop"}'
        values: 0+60x30 0+60x90
      - series: 'walbridge_mirror_table_incomplete{namespace="data",bridge="shop",table="public.t"}'
        values: 1x29 stale 1x90
    promql_expr_test:
      - eval_time: 80m
        expr: *firing
        exp_samples: []
      - eval_time: 110m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeMirrorCutStale"}', value: 1}

  # A table waits five minutes for its snapshot, and later for good.
  - interval: 1m
    input_series:
      - series: 'walbridge_mirror_table_set_aside{namespace="data",bridge="shop",table="public.t"}'
        values: 1x5 stale _x13 1x30
    promql_expr_test:
      - eval_time: 18m
        expr: *firing
        exp_samples: []
      - eval_time: 45m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalbridgeMirrorTableSetAside"}', value: 1}
