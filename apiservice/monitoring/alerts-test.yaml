# promtool test rules apiservice/monitoring/alerts-test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: a member that one replica cannot reach, but not one that is down for a moment
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_member_up{pod="a", member="west"}', values: 1 0 0 0 1}
  - {series: 'fleet_metrics_member_up{pod="b", member="west"}', values: 1 1 1 1 1}
  - {series: 'fleet_metrics_member_up{pod="a", member="east"}', values: 1 1 0 0 1}
  alert_rule_test:
  - {alertname: FleetMetricsMemberDown, eval_time: 2m, exp_alerts: []}
  - alertname: FleetMetricsMemberDown
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: warning, member: west}
      exp_annotations: {summary: Member west does not answer. kubectl get fleetmembers says why.}
  - {alertname: FleetMetricsMemberDown, eval_time: 4m, exp_alerts: []}

- name: a hold of over half an hour on any replica, until it ends
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_member_held_age_seconds{pod="a", member="west"}', values: 0+60x90 0}
  - {series: 'fleet_metrics_member_held_age_seconds{pod="b", member="west"}', values: 0+0x91}
  alert_rule_test:
  - {alertname: FleetMetricsLongHold, eval_time: 30m, exp_alerts: []}
  - alertname: FleetMetricsLongHold
    eval_time: 90m
    exp_alerts:
    - exp_labels: {severity: warning, member: west}
      exp_annotations:
        summary: Member west has been held for 1h 30m 0s, so autoscalers do not see its load change.
        description: To end that, mend it, remove it (fleet-metrics leave west), or put fleetmetrics.dev/on-failure=skip in the metric's selector.
  - {alertname: FleetMetricsLongHold, eval_time: 91m, exp_alerts: []}

- name: a file that never loaded, but not a duplicate
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_members{state="unloaded"}', values: 1+0x5}
  - {series: 'fleet_metrics_members{state="refused"}', values: 0+0x5}
  - {series: 'fleet_metrics_members{state="duplicate"}', values: 1+0x5}
  alert_rule_test:
  - {alertname: FleetMetricsMembersNotLoaded, eval_time: 4m, exp_alerts: []}
  - alertname: FleetMetricsMembersNotLoaded
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning, state: unloaded}
      exp_annotations: {summary: Entries of the member list are unloaded. The server's log says why.}

- name: short answers that go on, but neither a single one nor held ones
  interval: 30s
  input_series:
  - {series: 'fleet_metrics_answers_total{api="custom", coverage="short"}', values: 0+2x10 20+0x10}
  - {series: 'fleet_metrics_answers_total{api="external", coverage="short"}', values: 0 1+0x20}
  - {series: 'fleet_metrics_answers_total{api="resource", coverage="held"}', values: 0+2x20}
  alert_rule_test:
  - {alertname: FleetMetricsShortAnswers, eval_time: 3m, exp_alerts: []}
  - alertname: FleetMetricsShortAnswers
    eval_time: 4m
    exp_alerts:
    - exp_labels: {severity: critical, api: custom}
      exp_annotations: {summary: "Answers for custom metrics leave members out, so autoscalers may scale down wrongly."}
  - {alertname: FleetMetricsShortAnswers, eval_time: 8m, exp_alerts: []}

# The clock starts at zero, so these expire in 13 and 15 days.
- name: a certificate with under 14 days left
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_certificate_expiry_timestamp_seconds{certificate="serving"}', values: 1123200+0x10}
  - {series: 'fleet_metrics_certificate_expiry_timestamp_seconds{certificate="client_ca"}', values: 1296000+0x10}
  alert_rule_test:
  - alertname: FleetMetricsCertificateExpiring
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, certificate: serving}
      exp_annotations: {summary: The serving certificate expires within 14 days.}

- name: a value that stays absent, but not one query that missed it
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_member_absent_values{member="east"}', values: 1 1 1 0 0}
  - {series: 'fleet_metrics_member_absent_values{member="west"}', values: 2+0x4}
  alert_rule_test:
  - {alertname: FleetMetricsValueAbsent, eval_time: 2m, exp_alerts: []}
  - alertname: FleetMetricsValueAbsent
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: warning, member: west}
      exp_annotations:
        summary: Member west answers without a value that is expected of it. The server's log names the query.

- name: one replica cannot share, and then expectations do not fit
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_sharing_up{pod="a"}', values: 1+0x40}
  - {series: 'fleet_metrics_sharing_up{pod="b"}', values: 0+0x40}
  - {series: 'fleet_metrics_sharing_dropped{kind="answer"}', values: 9+0x40}
  - {series: 'fleet_metrics_sharing_dropped{kind="expectation"}', values: 0+0x4 9+0x35}
  alert_rule_test:
  - {alertname: FleetMetricsNotSharing, eval_time: 9m, exp_alerts: []}
  - alertname: FleetMetricsNotSharing
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Held answers would be lost with their replica. kubectl get fleetmembers says why.}
  - {alertname: FleetMetricsSharingFull, eval_time: 34m, exp_alerts: []}
  - alertname: FleetMetricsSharingFull
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Not all expectations fit in the shared Secret, so a new replica may not miss a lost value.

- name: workloads in trouble, but not a member that lacks one
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_workload_members{state="Absent"}', values: 1+0x10}
  - {series: 'fleet_metrics_workload_members{state="FailedOver"}', values: 1+0x10}
  - {series: 'fleet_metrics_workload_members{state="Conflict"}', values: 1+0x10}
  - {series: 'fleet_metrics_workloads_contested', values: 1+0x10}
  - {series: 'fleet_metrics_workloads_imbalanced', values: 1+0x10}
  - {series: 'fleet_metrics_workloads_short', values: 1+0x15}
  - {series: 'fleet_metrics_workload_unplaced_replicas', values: 1+0x10}
  alert_rule_test:
  - {alertname: FleetWorkloadFailedOver, eval_time: 4m, exp_alerts: []}
  - alertname: FleetWorkloadFailedOver
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Replicas have been failed over from a member. kubectl get fleetworkloads -A says whose.
  - {alertname: FleetWorkloadBlocked, eval_time: 9m, exp_alerts: []}
  - alertname: FleetWorkloadBlocked
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, state: Conflict}
      exp_annotations:
        summary: A FleetWorkload has a member that is Conflict. kubectl get fleetworkloads -A says which.
  - {alertname: FleetWorkloadContested, eval_time: 9m, exp_alerts: []}
  - alertname: FleetWorkloadContested
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Something else keeps changing the replicas that a FleetWorkload sets.
  - {alertname: FleetWorkloadImbalanced, eval_time: 9m, exp_alerts: []}
  - alertname: FleetWorkloadImbalanced
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The weights of a FleetWorkload leave a member with too few pods for its load.
  - {alertname: FleetWorkloadShort, eval_time: 14m, exp_alerts: []}
  - alertname: FleetWorkloadShort
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A FleetWorkload has fewer ready pods than its total. kubectl get fleetworkloads -A says which.
  - {alertname: FleetWorkloadUnplaced, eval_time: 4m, exp_alerts: []}
  - alertname: FleetWorkloadUnplaced
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A FleetWorkload has replicas that no member can take.

- name: a tenant that keeps being refused, but not a status that waits for its turn
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_refused_total{limit="calls",tenant_namespace="shop",tenant_user="hpa"}', values: 0+5x20}
  - {series: 'fleet_metrics_refused_total{limit="hub_writes",tenant_namespace="bank"}', values: 0+5x20}
  alert_rule_test:
  - {alertname: FleetMetricsTenantRefused, eval_time: 15m, exp_alerts: []}
  - alertname: FleetMetricsTenantRefused
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, limit: calls, tenant_namespace: shop}
      exp_annotations: {summary: The namespace shop keeps meeting the limit on calls.}

- name: no leader, but not a follower
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_leader{pod="a"}', values: 1+0x5 0+0x5}
  - {series: 'fleet_metrics_leader{pod="b"}', values: 0+0x11}
  alert_rule_test:
  - {alertname: FleetMetricsNoLeader, eval_time: 10m, exp_alerts: []}
  - alertname: FleetMetricsNoLeader
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "No replica holds the Lease, so statuses are going stale."}

- name: no replica at all
  interval: 1m
  input_series:
  - {series: 'fleet_metrics_build_info{pod="a"}', values: 1+0x5 stale}
  alert_rule_test:
  - {alertname: FleetMetricsAbsent, eval_time: 10m, exp_alerts: []}
  - alertname: FleetMetricsAbsent
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No replica of fleet-metrics is being scraped, so its other alerts cannot fire."}
