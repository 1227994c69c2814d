# Tests of the alert rules: promtool test rules test/chart/alerts.yaml
rule_files: [../../config/monitoring/alerts.yaml]
tests:
  - name: A replaced Pod raises no alert.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="a", job="pods", instance="old"}', values: 1x10 stale }
      - { series: 'up{job="pods", instance="old"}', values: 1x10 0 stale }
      - { series: 'vcsync_leader{tenant="a", job="pods", instance="new"}', values: _x12 1x30 }
      - { series: 'vcsync_config_last_reload_successful{tenant="a"}', values: 1x40 }
      - { series: 'up{job="database", instance="other"}', values: 0x40 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: [] }

  - name: One syncer stops answering, and one leaves service discovery, while a namesake runs on.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="a", namespace="a", job="pods", instance="a"}', values: 1x10 stale }
      - { series: 'up{job="pods", instance="a"}', values: 1x10 0x30 }
      - { series: 'vcsync_leader{tenant="b", namespace="b", job="pods", instance="b"}', values: 1x10 stale }
      - { series: 'up{job="pods", instance="b"}', values: 1x10 stale }
      - { series: 'vcsync_leader{tenant="b", namespace="c", job="pods", instance="c"}', values: 1x40 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="VcsyncSyncerDown", namespace="a"}', value: 1 }
          - { labels: '{alertname="VcsyncSyncerDown", namespace="b"}', value: 1 }
          - { labels: '{alertname="VcsyncTargetDown", instance="a"}', value: 1 }

  - name: The only syncer has never been up.
    interval: 1m
    input_series:
      - { series: 'up{job="vcsync", instance="a"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="VcsyncAbsent"}', value: 1 }
          - { labels: '{alertname="VcsyncTargetDown"}', value: 1 }

  - name: One of two replicas rejects the config, until it is corrected.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="a", instance="one"}', values: 1x30 }
      - { series: 'vcsync_config_last_reload_successful{tenant="a", instance="one"}', values: 1x30 }
      - { series: 'vcsync_config_last_reload_successful{tenant="a", instance="two"}', values: 1x5 0x10 1x10 }
    promql_expr_test:
      - expr: count by (alertname, tenant) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="VcsyncConfigRejected", tenant="a"}', value: 1 }]
      - { expr: ALERTS, eval_time: 25m, exp_samples: [] }

  - name: One bundle keeps failing until it is corrected, and another fails only briefly.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="a"}', values: 1x40 }
      - { series: 'vcsync_bundle_failed{tenant="a", bundle="base"}', values: 0x2 1x20 0x17 }
      - { series: 'vcsync_bundle_failed{tenant="a", bundle="dns"}', values: 0x14 1x5 0x20 }
    promql_expr_test:
      - expr: count by (alertname, tenant, bundle) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="VcsyncBundleFailed", tenant="a", bundle="base"}', value: 1 }]
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: A snapshot lacks a volume until the next one has it.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="a"}', values: 1x60 }
      - { series: 'vcsync_last_snapshot_unread_volumes{tenant="a", namespace="lacking"}', values: 2x30 0x30 }
      - { series: 'vcsync_last_snapshot_unread_volumes{tenant="a", namespace="whole"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="VcsyncSnapshotLacksVolumes", namespace="lacking"}', value: 1 }]
      - { expr: ALERTS, eval_time: 40m, exp_samples: [] }

  - name: A snapshot is overdue until the next one, also if it is the first, but not while the tenant sleeps.
    interval: 1m
    input_series:
      - { series: 'vcsync_leader{tenant="unscheduled"}', values: 1x60 }
      - { series: 'vcsync_last_snapshot_timestamp_seconds{tenant="unscheduled"}', values: 1x60 }
      - { series: 'vcsync_snapshot_due_timestamp_seconds{tenant="a", namespace="late"}', values: 600x40 9000x20 }
      - { series: 'vcsync_snapshot_due_timestamp_seconds{tenant="a", namespace="punctual"}', values: 600x8 9000x52 }
      - { series: 'vcsync_snapshot_due_timestamp_seconds{tenant="never", namespace="never"}', values: 900x60 }
      - { series: 'vcsync_snapshot_due_timestamp_seconds{tenant="asleep", namespace="asleep"}', values: 600x5 stale }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: [] }
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="VcsyncSnapshotOverdue", namespace="late"}', value: 1 }
          - { labels: '{alertname="VcsyncSnapshotOverdue", namespace="never"}', value: 1 }
      - expr: count by (alertname, namespace) (ALERTS)
        eval_time: 50m
        exp_samples: [{ labels: '{alertname="VcsyncSnapshotOverdue", namespace="never"}', value: 1 }]
