groups:
- name: fleet-metrics
  rules:
  - alert: FleetMetricsMemberDown
    expr: min by (namespace, job, member) (fleet_metrics_member_up) == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: Member {{ $labels.member }} does not answer. kubectl get fleetmembers says why.
  # A member that has lost its series still answers, so it is not down.
  - alert: FleetMetricsValueAbsent
    expr: max by (namespace, job, member) (fleet_metrics_member_absent_values) > 0
    for: 3m
    labels: {severity: warning}
    annotations:
      summary: Member {{ $labels.member }} answers without a value that is expected of it. The server's log names the query.
  # A total's hold has no end of its own, and it keeps replicas for load that may be long gone.
  - alert: FleetMetricsLongHold
    expr: max by (namespace, job, member) (fleet_metrics_member_held_age_seconds) > 1800
    labels: {severity: warning}
    annotations:
      summary: Member {{ $labels.member }} has been held for {{ $value | humanizeDuration }}, so autoscalers do not see its load change.
      description: To end that, mend it, remove it (fleet-metrics leave {{ $labels.member }}), or put fleetmetrics.dev/on-failure=skip in the metric's selector.
  - alert: FleetMetricsNotSharing
    expr: min by (namespace, job) (fleet_metrics_sharing_up) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Held answers would be lost with their replica. kubectl get fleetmembers says why.
  - alert: FleetMetricsSharingFull
    expr: max by (namespace, job) (fleet_metrics_sharing_dropped{kind="expectation"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Not all expectations fit in the shared Secret, so a new replica may not miss a lost value.
  - alert: FleetMetricsMembersNotLoaded
    expr: max by (namespace, job, state) (fleet_metrics_members{state=~"refused|unloaded"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Entries of the member list are {{ $labels.state }}. The server's log says why.
  # One short answer stays in the window for two minutes, so it takes more to fire.
  - alert: FleetMetricsShortAnswers
    expr: sum by (namespace, job, api) (rate(fleet_metrics_answers_total{coverage="short"}[2m])) > 0
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: Answers for {{ $labels.api }} metrics leave members out, so autoscalers may scale down wrongly.
  - alert: FleetMetricsTenantRefused
    expr: sum by (namespace, job, limit, tenant_namespace) (rate(fleet_metrics_refused_total{limit!="hub_writes"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The namespace {{ $labels.tenant_namespace }} keeps meeting the limit on {{ $labels.limit }}.
  - alert: FleetWorkloadFailedOver
    expr: max by (namespace, job) (fleet_metrics_workload_members{state="FailedOver"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Replicas have been failed over from a member. kubectl get fleetworkloads -A says whose.
  - alert: FleetWorkloadBlocked
    expr: max by (namespace, job, state) (fleet_metrics_workload_members{state=~"Conflict|Refused|Full|Unhealthy"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A FleetWorkload has a member that is {{ $labels.state }}. kubectl get fleetworkloads -A says which.
  - alert: FleetWorkloadContested
    expr: max by (namespace, job) (fleet_metrics_workloads_contested) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Something else keeps changing the replicas that a FleetWorkload sets.
  - alert: FleetWorkloadImbalanced
    expr: max by (namespace, job) (fleet_metrics_workloads_imbalanced) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The weights of a FleetWorkload leave a member with too few pods for its load.
  - alert: FleetWorkloadShort
    expr: max by (namespace, job) (fleet_metrics_workloads_short) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A FleetWorkload has fewer ready pods than its total. kubectl get fleetworkloads -A says which.
  - alert: FleetWorkloadUnplaced
    expr: max by (namespace, job) (fleet_metrics_workload_unplaced_replicas) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A FleetWorkload has replicas that no member can take.
  - alert: FleetMetricsCertificateExpiring
    expr: min by (namespace, job, certificate) (fleet_metrics_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.certificate }} certificate expires within 14 days.
  - alert: FleetMetricsNoLeader
    expr: max by (namespace, job) (fleet_metrics_leader) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica holds the Lease, so statuses are going stale.
  - alert: FleetMetricsAbsent
    expr: absent(fleet_metrics_build_info)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of fleet-metrics is being scraped, so its other alerts cannot fire.
