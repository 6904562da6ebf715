# SPDX-License-Identifier: GPL-2.0
# Run with: promtool test rules rules.yml

rule_files: [../rdmadiag.rules.yml]
evaluation_interval: 1m

tests:
  - name: the first failure of a cause alerts, for ten minutes
    input_series:
      - series: 'rdmadiag_qp_last_failure_timestamp_seconds{instance="n1",device="mlx5_0",cause="retry_exceeded"}'
        values: "_x5 290x20"
    alert_rule_test:
      - { alertname: RdmaQueuePairFailed, eval_time: 4m }
      - alertname: RdmaQueuePairFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: mlx5_0, cause: retry_exceeded }
            exp_annotations:
              summary: "A queue pair on mlx5_0 failed: retry_exceeded"
              description: "On n1, run: rdmadiag snap list --since 1h"
      - { alertname: RdmaQueuePairFailed, eval_time: 15m }

  - name: a probe of our own does not alert
    input_series:
      - series: 'rdmadiag_qp_last_failure_timestamp_seconds{instance="n1",device="rxe0",cause="local_operation_error",probe="true"}'
        values: "_x5 290x20"
    alert_rule_test:
      - { alertname: RdmaQueuePairFailed, eval_time: 5m }

  - name: new failures that are lost alert; old ones that give way, and a clear, do not
    input_series:
      - series: 'rdmadiag_snapshots_lost_total{instance="n1",device="a",reason="in_burst"}'
        values: "0x4 9x20 0x10"
      - series: 'rdmadiag_snapshots_lost_total{instance="n1",device="a",reason="overwritten"}'
        values: "0+5x36"
    alert_rule_test:
      - alertname: RdmaFailuresNotKept
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, reason: in_burst }
            exp_annotations:
              summary: "Queue pairs on a fail faster than they can be recorded"
              description: "On n1, run: rdmadiag snap status"
      - { alertname: RdmaFailuresNotKept, eval_time: 28m }

  - name: a dead peer, a lossy one, and one that was away for a moment
    input_series:
      - { series: 'rdmadiag_peer_up{instance="n1",peer="dead"}', values: "0x30" }
      - { series: 'rdmadiag_peer_loss_ratio{instance="n1",peer="dead"}', values: "1x30" }
      - { series: 'rdmadiag_peer_up{instance="n1",peer="lossy"}', values: "1x30" }
      - { series: 'rdmadiag_peer_loss_ratio{instance="n1",peer="lossy"}', values: "0.25x30" }
      - { series: 'rdmadiag_peer_up{instance="n1",peer="blip"}', values: "1x5 0 1x24" }
      - { series: 'rdmadiag_peer_loss_ratio{instance="n1",peer="blip"}', values: "0x5 1 0x24" }
    alert_rule_test:
      - alertname: RdmaPeerUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, peer: dead }
            exp_annotations:
              summary: "dead does not answer over RDMA"
              description: "On n1, run: rdmadiag ping dead"
      - { alertname: RdmaPeerLosesPackets, eval_time: 14m }
      - alertname: RdmaPeerLosesPackets
        eval_time: 23m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, peer: lossy }
            exp_annotations:
              summary: "25% of the pings to lossy are lost"
              description: "On n1, run: rdmadiag ping -c 100 lossy"

  - name: lasting timeouts of CM alert; one burst, and a scan of the fabric, do not
    input_series:
      - { series: 'rdmadiag_mad_timeouts_total{instance="n1",device="a",class="cm"}', values: "0+30x20" }
      - { series: 'rdmadiag_mad_timeouts_total{instance="n1",device="b",class="cm"}', values: "0x10 900x9" }
      - { series: 'rdmadiag_mad_timeouts_total{instance="n1",device="a",class="perf"}', values: "0+99x20" }
    alert_rule_test:
      - alertname: RdmaMadTimeouts
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, class: cm }
            exp_annotations:
              summary: "Requests of class cm keep timing out on a"
              description: "On n1, run: rdmadiag mad --watch"

  - name: the recorder's own health
    input_series:
      - { series: 'rdmadiag_pingd_serving{instance="n1",device="a",port="1"}', values: "1x20" }
      - { series: 'rdmadiag_pingd_serving{instance="n1",device="a",port="2"}', values: "0x20" }
      - { series: 'rdmadiag_module_loaded{instance="n1",module="ib_qpsnap"}', values: "0x20" }
      - { series: 'rdmadiag_module_loaded{instance="n2",module="sdpprf"}', values: "0x20" }
      - { series: 'rdmadiag_snapshot_level{instance="n2"}', values: "0x20" }
      - { series: 'rdmadiag_snapshot_level{instance="n3"}', values: "1x20" }
      - { series: 'rdmadiag_module_read_error{instance="n1",module="sdpprf"}', values: "1x20" }
      - { series: 'rdmadiag_module_read_error{instance="n2",module="sdpprf"}', values: "0x20" }
      - { series: 'rdmadiag_collected_timestamp_seconds{instance="n1"}', values: "0x20" }
      - { series: 'rdmadiag_collected_timestamp_seconds{instance="n2"}', values: "0+60x20" }
    alert_rule_test:
      - alertname: RdmaPingdNotServing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, port: "2" }
            exp_annotations:
              summary: "ib_pingd does not answer on a port 2"
              description: "On n1, run: rdmadiag doctor; cat /proc/driver/ib_pingd"
      - alertname: RdmaRecorderOff
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, module: ib_qpsnap }
            exp_annotations:
              summary: "Failures of queue pairs are not being recorded"
              description: "On n1, run: modprobe ib_qpsnap; rdmadiag snap level 1"
          - exp_labels: { severity: warning, instance: n2 }
            exp_annotations:
              summary: "Failures of queue pairs are not being recorded"
              description: "On n2, run: modprobe ib_qpsnap; rdmadiag snap level 1"
      - alertname: RdmaModuleUnreadable
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, module: sdpprf }
            exp_annotations:
              summary: "rdmadiag cannot read sdpprf"
              description: "On n1, run: rdmadiag metrics"
      - alertname: RdmaMetricsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1 }
            exp_annotations:
              summary: "The metrics of rdmadiag are 20m 0s old"
              description: "On n1, run: systemctl status rdmadiag-metrics"

  - name: a race at teardown, a cancelled job and a rank that computes do not alert
    input_series:
      - series: 'rdmadiag_qp_last_failure_timestamp_seconds{instance="n1",device="rxe0",cause="rkey_deregistered",teardown="true"}'
        values: "290x20"
      - series: 'rdmadiag_last_exit_timestamp_seconds{instance="n1",cause="process_terminated"}'
        values: "290x20"
      - series: 'rdmadiag_qps_stuck{instance="n1",device="rxe0",cause="completions_not_polled"}'
        values: "1x20"
    alert_rule_test:
      - { alertname: RdmaQueuePairFailed, eval_time: 8m }
      - { alertname: RdmaProcessDied, eval_time: 8m }
      - { alertname: RdmaQueuePairStuck, eval_time: 8m }

  - name: a refusal, a death and loss alert for ten minutes, and a hang after five
    input_series:
      - series: 'rdmadiag_last_refusal_timestamp_seconds{instance="n1",device="a",verb="reg_mr",cause="pin_failed"}'
        values: "0x20"
      - series: 'rdmadiag_last_exit_timestamp_seconds{instance="n1",cause="process_oom_killed"}'
        values: "0x20"
      - series: 'rdmadiag_last_loss_timestamp_seconds{instance="n1",device="a",port="1",cause="packet_loss"}'
        values: "0x20"
      - series: 'rdmadiag_qps_stuck{instance="n1",device="a",cause="stuck_rnr"}'
        values: "1x20"
    alert_rule_test:
      - alertname: RdmaSetUpRefused
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, verb: reg_mr, cause: pin_failed }
            exp_annotations:
              summary: "reg_mr on a was refused: pin_failed"
              description: "On n1, run: rdmadiag explain"
      - alertname: RdmaProcessDied
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, cause: process_oom_killed }
            exp_annotations:
              summary: "A process with connected queue pairs has ended: process_oom_killed"
              description: "On n1, run: rdmadiag explain"
      - alertname: RdmaPortLosesPackets
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, port: "1", cause: packet_loss }
            exp_annotations:
              summary: "a port 1 loses packets: packet_loss"
              description: "On n1, run: rdmadiag explain"
      - { alertname: RdmaQueuePairStuck, eval_time: 4m }
      - alertname: RdmaQueuePairStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1, device: a, cause: stuck_rnr }
            exp_annotations:
              summary: "A queue pair on a hangs: stuck_rnr"
              description: "On n1, run: rdmadiag explain"
      - { alertname: RdmaSetUpRefused, eval_time: 11m }
      - { alertname: RdmaProcessDied, eval_time: 11m }
      - { alertname: RdmaPortLosesPackets, eval_time: 11m }
