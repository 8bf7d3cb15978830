# Example Prometheus rules, for servers that are scraped as the job "leasesvc":
#
#   rule_files: [alerts.yml]
#   scrape_configs:
#     - job_name: leasesvc
#       authorization: {credentials_file: /etc/prometheus/leasesvc.key}
#       static_configs:
#         - targets: ["a.internal:8080", "b.internal:8080"]
#
# After an edit, run `promtool test rules deploy/alerts_test.yml`.
groups:
  - name: leasesvc
    rules:
      # Every server reports every scheduled lease, hence the max. A job that fails
      # each minute is overdue only between its runs, hence the window.
      - alert: LeaseOverdue
        expr: max by (lease) (max_over_time(leasesvc_lease_overdue{job="leasesvc"}[5m])) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lease }} has missed a tick, or a run is in the way of one"

      # A job that is paused is not overdue, however long ago it last succeeded.
      # This suits daily jobs: change "daily/.*" to match the names of yours.
      - alert: LeaseWithoutRecentSuccess
        expr: time() - (max by (lease) (leasesvc_lease_last_success_timestamp_seconds{job="leasesvc", lease=~"daily/.*"}) > 0) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lease }} last succeeded {{ $value | humanizeDuration }} ago"

      # The wait lets a second attempt begin, and a pause silences it.
      - alert: LeaseFailed
        expr: max by (lease) (leasesvc_lease_trouble{job="leasesvc", trouble="failed"}) unless max by (lease) (leasesvc_lease_paused{job="leasesvc"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.lease }} failed"

      - alert: CrontabNeedsAttention
        expr: max by (lease) (leasesvc_lease_trouble{job="leasesvc", trouble="crontab"})
        labels: {severity: warning}
        annotations:
          summary: "A crontab will not load, or its hosts disagree. Run leasesvc cron hosts {{ $labels.lease }}"

      - alert: LeaseWithoutHolder
        expr: max by (lease) (leasesvc_lease_trouble{job="leasesvc", trouble="overdue"}) and max by (lease) (leasesvc_lease_held{job="leasesvc"}) == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lease }} should always have a holder, and has none"

      - alert: LeaseLeftPaused
        expr: max by (lease) (leasesvc_lease_paused{job="leasesvc"}) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.lease }} has been paused for a day"

      - alert: LeaseDatedInTheFuture
        expr: max by (lease) (leasesvc_lease_trouble{job="leasesvc", trouble="future"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lease }} has a tick in the future. Check the clock, then run leasesvc recover."

      - alert: LeasesvcUnreadableRows
        expr: increase(leasesvc_unreadable_rows_total{job="leasesvc"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has met a row that it cannot read. Its log names the lease."

      # On a full disk, reads still work, so /readyz and database_up show nothing.
      - alert: LeasesvcFailingWrites
        expr: increase(leasesvc_failed_writes_total{job="leasesvc"}[5m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database. Is the disk full?"

      # The gauge keeps its value on an idle server, hence the test for changes.
      - alert: LeasesvcSlowCommits
        expr: min_over_time(leasesvc_last_commit_duration_seconds{job="leasesvc"}[5m]) > 1 and changes(leasesvc_last_commit_duration_seconds{job="leasesvc"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take over a second"

      # See "A held snapshot" in docs/reference/database.md.
      - alert: LeasesvcHeldSnapshot
        expr: max(leasesvc_oldest_snapshot_age_seconds{job="leasesvc"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "An old snapshot, such as that of pg_dump, is making the table of leases grow"

      # The next two watch the server's own alerts, and apply once it has a target.
      - alert: LeasesvcAlertTargetFailing
        expr: max by (target) (leasesvc_alert_target_failing{job="leasesvc"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Alerts do not reach {{ $labels.target }}"

      - alert: LeasesvcNotSweeping
        expr: time() - max(leasesvc_alerts_swept_timestamp_seconds{job="leasesvc"}) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No server is looking for alerts to send

      - alert: LeasesvcDown
        expr: absent(up{job="leasesvc"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No leasesvc server can be scraped

      - alert: LeasesvcDatabaseUnreachable
        expr: leasesvc_database_up{job="leasesvc"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database"

      - alert: LeasesvcFailingRequests
        expr: |
          sum by (instance) (rate(leasesvc_requests_total{job="leasesvc", result=~"unavailable|overloaded"}[5m]))
            / sum by (instance) (rate(leasesvc_requests_total{job="leasesvc"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of requests with 503"

      - alert: LeasesvcSlowRenewals
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(leasesvc_request_duration_seconds_bucket{job="leasesvc", route=~"renew|renewals"}[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Renewals on {{ $labels.instance }} are slow enough to endanger short TTLs"

      - alert: LeasesvcTooManyScheduledLeases
        expr: max(leasesvc_scheduled_leases_truncated{job="leasesvc"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some scheduled leases have no series. Scrape with one key for each prefix.
