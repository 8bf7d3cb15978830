# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_overdue{job="leasesvc", instance="a", lease="x"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: LeaseOverdue, eval_time: 5m}
      - alertname: LeaseOverdue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: x, severity: critical}
            exp_annotations: {summary: "x has missed a tick, or a run is in the way of one"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_last_success_timestamp_seconds{job="leasesvc", instance="a", lease="daily/x"}', values: 3600x1700}
    alert_rule_test:
      - {alertname: LeaseWithoutRecentSuccess, eval_time: 25h}
      - alertname: LeaseWithoutRecentSuccess
        eval_time: 28h
        exp_alerts:
          - exp_labels: {lease: daily/x, severity: warning}
            exp_annotations: {summary: "daily/x last succeeded 1d 3h 0m 0s ago"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_trouble{job="leasesvc", instance="a", lease="x", trouble="failed"}', values: 1x30}
      - {series: 'leasesvc_lease_paused{job="leasesvc", instance="a", lease="x"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: LeaseFailed, eval_time: 5m}
      - alertname: LeaseFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: x, severity: warning}
            exp_annotations: {summary: "The last run of x failed"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_trouble{job="leasesvc", instance="a", lease="x", trouble="overdue"}', values: _x10 1x20}
      - {series: 'leasesvc_lease_held{job="leasesvc", instance="a", lease="x"}', values: 0x30}
    alert_rule_test:
      - {alertname: LeaseWithoutHolder, eval_time: 5m}
      - alertname: LeaseWithoutHolder
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: x, severity: critical}
            exp_annotations: {summary: "x should always have a holder, and has none"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_paused{job="leasesvc", instance="a", lease="x"}', values: 1x1600}
    alert_rule_test:
      - {alertname: LeaseLeftPaused, eval_time: 23h}
      - alertname: LeaseLeftPaused
        eval_time: 25h
        exp_alerts:
          - exp_labels: {lease: x, severity: info}
            exp_annotations: {summary: "x has been paused for a day"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_trouble{job="leasesvc", instance="a", lease="x", trouble="future"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: LeaseDatedInTheFuture, eval_time: 5m}
      - alertname: LeaseDatedInTheFuture
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: x, severity: critical}
            exp_annotations: {summary: "x has a tick in the future. Check the clock, then run leasesvc recover."}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_lease_trouble{job="leasesvc", instance="a", lease="x/", trouble="crontab"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: CrontabNeedsAttention, eval_time: 5m}
      - alertname: CrontabNeedsAttention
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: x/, severity: warning}
            exp_annotations: {summary: "A crontab will not load, or its hosts disagree. Run leasesvc cron hosts x/"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_unreadable_rows_total{job="leasesvc", instance="a"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: LeasesvcUnreadableRows, eval_time: 5m}
      - alertname: LeasesvcUnreadableRows
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: leasesvc, instance: a, severity: warning}
            exp_annotations: {summary: "a has met a row that it cannot read. Its log names the lease."}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_failed_writes_total{job="leasesvc", instance="a"}', values: 0x2 1x6 1+5x20}
    alert_rule_test:
      - {alertname: LeasesvcFailingWrites, eval_time: 5m}
      - alertname: LeasesvcFailingWrites
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: leasesvc, instance: a, severity: critical}
            exp_annotations: {summary: "a cannot write to its database. Is the disk full?"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_last_commit_duration_seconds{job="leasesvc", instance="a"}', values: 2x9 2+0.1x20}
    alert_rule_test:
      - {alertname: LeasesvcSlowCommits, eval_time: 5m}
      - alertname: LeasesvcSlowCommits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: leasesvc, instance: a, severity: warning}
            exp_annotations: {summary: "Commits on a take over a second"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_oldest_snapshot_age_seconds{job="leasesvc", instance="a"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: LeasesvcHeldSnapshot, eval_time: 5m}
      - alertname: LeasesvcHeldSnapshot
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "An old snapshot, such as that of pg_dump, is making the table of leases grow"}

  - interval: 1m
    input_series:
      - {series: 'up{job="leasesvc", instance="a"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: LeasesvcDown, eval_time: 5m}
      - alertname: LeasesvcDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No leasesvc server can be scraped"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_database_up{job="leasesvc", instance="a"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: LeasesvcDatabaseUnreachable, eval_time: 5m}
      - alertname: LeasesvcDatabaseUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: leasesvc, instance: a, severity: critical}
            exp_annotations: {summary: "a cannot read its database"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_requests_total{job="leasesvc", instance="a", result="ok"}', values: 0+60x30}
      - {series: 'leasesvc_requests_total{job="leasesvc", instance="a", result="unavailable"}', values: 0x9 0+60x20}
    alert_rule_test:
      - {alertname: LeasesvcFailingRequests, eval_time: 5m}
      - alertname: LeasesvcFailingRequests
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a answers 50% of requests with 503"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_request_duration_seconds_bucket{job="leasesvc", instance="a", route="renew", le="0.5"}', values: 0+60x9 540x20}
      - {series: 'leasesvc_request_duration_seconds_bucket{job="leasesvc", instance="a", route="renew", le="1"}', values: 0+60x30}
      - {series: 'leasesvc_request_duration_seconds_bucket{job="leasesvc", instance="a", route="renew", le="+Inf"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: LeasesvcSlowRenewals, eval_time: 5m}
      - alertname: LeasesvcSlowRenewals
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Renewals on a are slow enough to endanger short TTLs"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_scheduled_leases_truncated{job="leasesvc", instance="a"}', values: 1x90}
    alert_rule_test:
      - {alertname: LeasesvcTooManyScheduledLeases, eval_time: 5m}
      - alertname: LeasesvcTooManyScheduledLeases
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Some scheduled leases have no series. Scrape with one key for each prefix."}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_alert_target_failing{job="leasesvc", target="chat"}', values: 1x30}
    alert_rule_test:
      - {alertname: LeasesvcAlertTargetFailing, eval_time: 5m}
      - alertname: LeasesvcAlertTargetFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {target: chat, severity: warning}
            exp_annotations: {summary: "Alerts do not reach chat"}

  - interval: 1m
    input_series:
      - {series: 'leasesvc_alerts_swept_timestamp_seconds{job="leasesvc"}', values: 60x30}
    alert_rule_test:
      - {alertname: LeasesvcNotSweeping, eval_time: 5m}
      - alertname: LeasesvcNotSweeping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No server is looking for alerts to send"}
