# SPDX-License-Identifier: GPL-2.0
# Alerts on the metrics of "rdmadiag metrics", whether they come over HTTP or through node_exporter.

groups:
  - name: rdmadiag
    rules:
      # By the time of the record, since increase() misses the first failure of each cause.
      - alert: RdmaQueuePairFailed
        expr: time() - rdmadiag_qp_last_failure_timestamp_seconds{probe="",teardown=""} < 600
        labels:
          severity: warning
        annotations:
          summary: "A queue pair on {{ $labels.device }} failed: {{ $labels.cause }}"
          description: "On {{ $labels.instance }}, run: rdmadiag snap list --since 1h"

      # A rank that computes leaves its completions unpolled for as long as it likes.
      - alert: RdmaQueuePairStuck
        expr: rdmadiag_qps_stuck{cause!="completions_not_polled"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A queue pair on {{ $labels.device }} hangs: {{ $labels.cause }}"
          description: "On {{ $labels.instance }}, run: rdmadiag explain"

      - alert: RdmaSetUpRefused
        expr: time() - rdmadiag_last_refusal_timestamp_seconds < 600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.verb }} on {{ $labels.device }} was refused: {{ $labels.cause }}"
          description: "On {{ $labels.instance }}, run: rdmadiag explain"

      # Not for a job that somebody has cancelled.
      - alert: RdmaProcessDied
        expr: time() - rdmadiag_last_exit_timestamp_seconds{cause!="process_terminated"} < 600
        labels:
          severity: warning
        annotations:
          summary: "A process with connected queue pairs has ended: {{ $labels.cause }}"
          description: "On {{ $labels.instance }}, run: rdmadiag explain"

      - alert: RdmaPortLosesPackets
        expr: time() - rdmadiag_last_loss_timestamp_seconds < 600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} loses packets: {{ $labels.cause }}"
          description: "On {{ $labels.instance }}, run: rdmadiag explain"

      - alert: RdmaFailuresNotKept
        expr: increase(rdmadiag_snapshots_lost_total{reason=~"in_burst|unrecorded"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Queue pairs on {{ $labels.device }} fail faster than they can be recorded"
          description: "On {{ $labels.instance }}, run: rdmadiag snap status"

      - alert: RdmaPeerUnreachable
        expr: rdmadiag_peer_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.peer }} does not answer over RDMA"
          description: "On {{ $labels.instance }}, run: rdmadiag ping {{ $labels.peer }}"

      - alert: RdmaPeerLosesPackets
        expr: avg_over_time(rdmadiag_peer_loss_ratio[10m]) > 0.05 and rdmadiag_peer_up == 1
        # Longer than the average, so that one short outage does not count.
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pings to {{ $labels.peer }} are lost"
          description: "On {{ $labels.instance }}, run: rdmadiag ping -c 100 {{ $labels.peer }}"

      - alert: RdmaMadTimeouts
        expr: rate(rdmadiag_mad_timeouts_total{class=~"cm|sa"}[5m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests of class {{ $labels.class }} keep timing out on {{ $labels.device }}"
          description: "On {{ $labels.instance }}, run: rdmadiag mad --watch"

      - alert: RdmaPingdNotServing
        expr: rdmadiag_pingd_serving == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "ib_pingd does not answer on {{ $labels.device }} port {{ $labels.port }}"
          description: "On {{ $labels.instance }}, run: rdmadiag doctor; cat /proc/driver/ib_pingd"

      - alert: RdmaRecorderOff
        expr: rdmadiag_module_loaded{module="ib_qpsnap"} == 0 or rdmadiag_snapshot_level == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Failures of queue pairs are not being recorded"
          description: "On {{ $labels.instance }}, run: modprobe ib_qpsnap; rdmadiag snap level 1"

      - alert: RdmaModuleUnreadable
        expr: rdmadiag_module_read_error == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "rdmadiag cannot read {{ $labels.module }}"
          description: "On {{ $labels.instance }}, run: rdmadiag metrics"

      # node_exporter goes on serving a file that nothing updates any more.
      - alert: RdmaMetricsStale
        expr: time() - rdmadiag_collected_timestamp_seconds > 900
        labels:
          severity: warning
        annotations:
          summary: "The metrics of rdmadiag are {{ $value | humanizeDuration }} old"
          description: "On {{ $labels.instance }}, run: systemctl status rdmadiag-metrics"
