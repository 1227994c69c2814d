# Prometheus alert rules. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: vcsync
    rules:
      # This needs no job label, and also fires for a target that has left Prometheus' service discovery.
      - alert: VcsyncSyncerDown
        expr: >-
          group by (namespace, tenant) (last_over_time(vcsync_leader[1d]))
          unless group by (namespace, tenant) (vcsync_leader)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No syncer reports on {{ $labels.tenant }} any more.
          description: Nothing is mirrored for this tenant. Check the syncer's Pod. If you removed the tenant, silence this for a day.
      # The second half finds a syncer that has never been up.
      - alert: VcsyncTargetDown
        expr: >-
          (up == 0 and on (job, instance) last_over_time(vcsync_leader[1d]))
          or up{job=~".*vcsync.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Prometheus cannot scrape the syncer at {{ $labels.instance }}.
          description: Check its Pod. A syncer that rejects its config at the start gives the cause in its log.
      - alert: VcsyncAbsent
        expr: absent(vcsync_leader)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Prometheus has no metrics from any syncer.
          description: Either every syncer is down, or none is scraped. No other alert about a tenant can fire.
      - alert: VcsyncConfigRejected
        expr: min by (namespace, tenant) (vcsync_config_last_reload_successful) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The syncer of {{ $labels.tenant }} has rejected its config file.
          description: It will fail at its next start. Its log has the cause. Correct the file.
      - alert: VcsyncTenantUnserved
        expr: max by (tenant) (vcsync_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica holds the Lease of {{ $labels.tenant }}.
          description: Nothing is mirrored for this tenant. Read the replicas' logs to see why the Lease cannot be taken.
      - alert: VcsyncWatchesDead
        expr: max by (tenant) (vcsync_dead_watches) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A watch of {{ $labels.tenant }} is failing, so vcsync does not see some changes.
          description: The syncer's /healthz lists the watches. Check that both clusters are up, that no RBAC permission is missing, and that the tenant is within its limits.
      - alert: VcsyncBrakeSet
        expr: max by (tenant) (vcsync_brake_set) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The deletion brake holds back deletes and overwrites for {{ $labels.tenant }}.
          description: A cluster looks wiped, restored or cloned. Run vcsync status to see the cause, check that cluster, and then run vcsync resume.
      - alert: VcsyncObjectsBlocked
        expr: max by (tenant) (vcsync_blocked_objects) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} objects of {{ $labels.tenant }} are blocked or refused.'
          description: Run vcsync status to see the reason for each object.
      - alert: VcsyncBundleFailed
        expr: max by (tenant, bundle) (vcsync_bundle_failed) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The bundle {{ $labels.bundle }} of {{ $labels.tenant }} keeps failing.
          description: vcsync keeps retrying it. Run vcsync status to see the cause, and vcsync history to see its last runs.
      # A sleeping tenant has no syncer, and so no series.
      - alert: VcsyncSnapshotOverdue
        expr: time() - max by (namespace, tenant) (vcsync_snapshot_due_timestamp_seconds) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.tenant }} has no snapshot that is newer than snapshots.maxAge.'
          description: Read the log of the last Job of the release's CronJob NAME-snapshot, or run vcsync snapshot create to see the cause.
      - alert: VcsyncSnapshotLacksVolumes
        expr: max by (namespace, tenant) (vcsync_last_snapshot_unread_volumes) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The newest snapshot of {{ $labels.tenant }} lacks the files of some volumes.
          description: Run vcsync snapshot list -o json to see each PVC and the cause. A ReadWriteOncePod volume needs snapshots.quiesce.
      - alert: VcsyncLagging
        expr: histogram_quantile(0.99, sum by (tenant, le) (rate(vcsync_lag_seconds_bucket[5m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Changes of {{ $labels.tenant }} take more than 10 s to be mirrored.
          description: Look for throttled writes, a slow admission webhook, or too low a concurrency or rateLimit.
      - alert: VcsyncWritesFailing
        expr: sum by (tenant, cluster) (rate(vcsync_writes_total{outcome=~"error|lost|throttled"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Writes for {{ $labels.tenant }} keep failing in the {{ $labels.cluster }} cluster.
          description: vcsync keeps retrying them. Check the health of that cluster's API server.
      - alert: VcsyncErrors
        expr: sum by (tenant) (increase(vcsync_errors_total[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Work for {{ $labels.tenant }} has been failing for half an hour.
          description: Read the errors in the syncer's log, or run vcsync status.
      - alert: VcsyncDriftFight
        expr: sum by (tenant, kind) (increase(vcsync_drift_reverted_total[15m])) > 10
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Something keeps changing a {{ $labels.kind }} of {{ $labels.tenant }}.
          description: The syncer's log names the other writer. Stop that writer, or set onDrift to report to allow its change.
