# Example rules for Prometheus. Every worker and API process gives the same figures from the database,
# hence `max by`. Each `runbook` is a path in Corridor's repository.
groups:
  - name: corridor-money
    rules:
      - alert: CustomersNotCovered
        expr: max by (shard, asset) (corridor_owed - corridor_cover) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Customers on shard {{ $labels.shard }} are owed {{ $value }} {{ $labels.asset }} more than is held"
          runbook: docs/runbook.md#customers-are-not-covered
      - alert: BreakOpen
        expr: max by (shard) (corridor_waiting{queue="breaks"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} reconciliation breaks are open on shard {{ $labels.shard }}"
          runbook: docs/runbook.md#a-break-is-open
      - alert: ReconciliationOverdue
        expr: min by (shard) (corridor_reconciliation_age_seconds) > 26 * 3600
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Shard {{ $labels.shard }} has not been reconciled for over a day"
          runbook: docs/runbook.md#reconciliation-is-overdue
      - alert: ReconciliationIncomplete
        expr: max by (shard) (corridor_reconciliation_incomplete) == 1
        for: 2h
        labels: {severity: ticket}
        annotations:
          summary: "The last reconciliation of shard {{ $labels.shard }} could not read a source"
          runbook: docs/runbook.md#reconciliation-is-overdue
      - alert: MoneyInSuspense
        expr: max by (shard, asset) (corridor_balance{kind="suspense"}) > 0
        for: 1d
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} {{ $labels.asset }} has no owner on shard {{ $labels.shard }}"
          runbook: docs/runbook.md#money-is-in-suspense

  - name: corridor-people
    rules:
      - alert: SagaStuck
        expr: max by (shard) (corridor_waiting{queue="stuck"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} sagas on shard {{ $labels.shard }} cannot be undone without a person"
          runbook: docs/runbook.md#a-payout-is-under-review
      - alert: ReviewWaiting
        expr: max by (shard) (corridor_waiting_age_seconds{queue="reviews"}) > 3600
        labels: {severity: ticket}
        annotations:
          summary: "A review has waited {{ $value | humanizeDuration }} on shard {{ $labels.shard }}"
          runbook: docs/runbook.md#a-payout-is-under-review
      - alert: SecondPersonNeeded
        expr: max by (queue) (corridor_waiting_age_seconds{queue=~"proposals|approvals"}) > 4 * 3600
        labels: {severity: ticket}
        annotations:
          summary: "One of the {{ $labels.queue }} has waited {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#a-decision-is-waiting
      - alert: SendingPaused
        expr: max by (route) (corridor_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Sending by route {{ $labels.route }} has been paused for an hour"
          runbook: docs/runbook.md#something-looks-wrong

  - name: corridor-service
    rules:
      - alert: NothingAnswers
        expr: absent(corridor_shard_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker and no API process can be scraped
          runbook: docs/runbook.md#a-database-cannot-be-reached
      - alert: DatabaseDown
        expr: min by (shard) (corridor_shard_up) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The database of shard {{ $labels.shard }} cannot be reached"
          runbook: docs/runbook.md#a-database-cannot-be-reached
      - alert: NoWorker
        expr: max by (shard) (corridor_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No worker is running on shard {{ $labels.shard }}"
          runbook: docs/runbook.md#workers-are-missing-or-behind
      - alert: QueueOld
        expr: max by (shard) (corridor_queue_age_seconds) > 300
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Work on shard {{ $labels.shard }} has been due for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#workers-are-missing-or-behind
      - alert: PayoutOld
        expr: max by (shard) (corridor_payouts_pending_age_seconds) > 24 * 3600
        labels: {severity: ticket}
        annotations:
          summary: "A payout on shard {{ $labels.shard }} has had no outcome for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#payouts-are-waiting
      - alert: ChannelsFull
        expr: >
          max by (shard) (avg_over_time(corridor_channels{state="busy"}[15m]))
          > 9 * max by (shard) (avg_over_time(corridor_channels{state="free"}[15m]))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Over nine in ten channels of shard {{ $labels.shard }} are busy"
          runbook: docs/runbook.md#payouts-are-waiting
      - alert: NetworkNotFollowed
        expr: min by (shard) (corridor_follower_lag_seconds) > 120
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "Shard {{ $labels.shard }} is {{ $value | humanizeDuration }} behind Stellar"
          runbook: docs/runbook.md#the-network-is-not-being-followed
      - alert: WebhooksLate
        expr: max by (shard) (corridor_webhooks_pending_age_seconds) > 3600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A webhook from shard {{ $labels.shard }} has not arrived in {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#webhooks-are-not-arriving
      - alert: ApiFailing
        expr: >
          sum(rate(corridor_request_seconds_count{status=~"5.."}[5m]))
          > 0.05 * sum(rate(corridor_request_seconds_count[5m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 5% of the API's requests fail
          runbook: docs/runbook.md#the-api-is-failing

  - name: corridor-anchors
    rules:
      - alert: AnchorFailing
        expr: max by (anchor) (corridor_anchor_state{state="paused"}) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.anchor }} fails again and again"
          runbook: docs/runbook.md#an-anchor-is-failing
      - alert: AnchorNearCap
        expr: max by (anchor, asset) (corridor_anchor_cap_used_ratio) > 0.9
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.anchor }} has {{ $value | humanizePercentage }} of its cap in {{ $labels.asset }}"
          runbook: docs/runbook.md#payouts-are-waiting
      - alert: ManyRefusals
        expr: >
          sum by (route) (max by (shard, route) (increase(corridor_payout_outcomes_total{outcome="refused"}[30m])))
          > 5 + 0.2 * sum by (route) (max by (shard, route) (increase(corridor_payouts_created_total[30m])))
        labels: {severity: ticket}
        annotations:
          summary: "Over a fifth of the payouts by route {{ $labels.route }} are refused"
          runbook: docs/runbook.md#an-anchor-is-failing
