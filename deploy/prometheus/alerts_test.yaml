# promtool test rules alerts_test.yaml
# Each alert must fire for the instance "bad", but not too early, and never for "good".
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ibarp",instance="bad"}', values: 1 0x60}
      - {series: 'up{job="ibarp",instance="good"}', values: 1 0 0 1x60}
      - {series: 'up{job="other",instance="good"}', values: 0x60}
    alert_rule_test:
      - {alertname: IbarpDown, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, job: ibarp}
            exp_annotations: {summary: "bad cannot be scraped. See journalctl -u ibarp."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_ready{instance="bad"}', values: 0x60}
      - {series: 'coredns_ibarp_ready{instance="good"}', values: 0 0 1x60}
    alert_rule_test:
      - {alertname: IbarpNotReady, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpNotReady
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad has no working IPoIB interface. Run ibarpctl doctor."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_lookups_total{instance="bad",result="answer"}', values: 0+90x60}
      - {series: 'coredns_ibarp_lookups_total{instance="bad",result="servfail"}', values: 0+10x60}
      - {series: 'coredns_ibarp_lookups_total{instance="good",result="nxdomain"}', values: 0+99x60}
      - {series: 'coredns_ibarp_lookups_total{instance="good",result="servfail"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: IbarpLookupsFailing, eval_time: 9m, exp_alerts: []}
      - alertname: IbarpLookupsFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "bad fails over 5% of lookups. coredns_ibarp_failures_total has the cause."}

  # The alert must not clear itself after some days.
  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_link_state{instance="bad",device="mlx5_1",port="1"}', values: 4 1x3000}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="bad",device="mlx5_1",port="1"}', values: 400x3000}
      - {series: 'coredns_ibarp_link_state{instance="good",device="mlx5_1",port="1"}', values: 4x3000}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="mlx5_1",port="1"}', values: 400x3000}
      - {series: 'coredns_ibarp_link_state{instance="good",device="spare",port="1"}', values: 1x3000}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="spare",port="1"}', values: 0x3000}
    alert_rule_test:
      - {alertname: IbarpPortDown, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpPortDown
        eval_time: 49h
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "mlx5_1/1 on bad is down."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_link_state{instance="bad",device="mlx5_1",port="1"}', values: 4 0x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="bad",device="mlx5_1",port="1"}', values: 400x60}
      - {series: 'coredns_ibarp_link_state{instance="good",device="mlx5_1",port="1"}', values: 4 0 4x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="mlx5_1",port="1"}', values: 400x60}
    alert_rule_test:
      - {alertname: IbarpPortGone, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpPortGone
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "mlx5_1/1 on bad has vanished, or its firmware does not answer."}

  # The bad port is down for 3 minutes in every 10.
  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_link_downs_total{instance="bad",device="mlx5_1",port="1"}', values: 0x9 1x9 2x9 3x9 4x9 5x9}
      - {series: 'coredns_ibarp_link_downs_total{instance="good",device="mlx5_1",port="1"}', values: 7x9 8x9 9x40}
    alert_rule_test:
      - {alertname: IbarpPortFlapping, eval_time: 15m, exp_alerts: []}
      - alertname: IbarpPortFlapping
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "mlx5_1/1 on bad keeps going down. Run ibarpctl flaps."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_link_rate_bits_per_second{instance="bad",device="mlx5_1",port="1"}', values: 400 100x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="bad",device="mlx5_1",port="1"}', values: 400x60}
      - {series: 'coredns_ibarp_link_rate_bits_per_second{instance="good",device="mlx5_1",port="1"}', values: 100x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="mlx5_1",port="1"}', values: 100x60}
      - {series: 'coredns_ibarp_link_rate_bits_per_second{instance="good",device="down",port="1"}', values: 0x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="down",port="1"}', values: 400x60}
    alert_rule_test:
      - {alertname: IbarpPortSlow, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpPortSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "mlx5_1/1 on bad runs below the rate that it has had."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_link_state{instance="bad",device="mlx5_1",port="1"}', values: 2x60}
      - {series: 'coredns_ibarp_link_state{instance="good",device="mlx5_1",port="1"}', values: 1 2 2 4x60}
    alert_rule_test:
      - {alertname: IbarpPortNotActive, eval_time: 8m, exp_alerts: []}
      - alertname: IbarpPortNotActive
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_1, port: "1"}
            exp_annotations: {summary: "mlx5_1/1 on bad has a link, but no subnet manager has brought it up."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_port_up{instance="bad",device="mlx5_1",port="1",interface="ib1"}', values: 1 0x60}
      - {series: 'coredns_ibarp_link_state{instance="bad",device="mlx5_1",port="1"}', values: 4x60}
      - {series: 'coredns_ibarp_port_up{instance="good",device="mlx5_1",port="1",interface="ib1"}', values: 1 0x60}
      - {series: 'coredns_ibarp_link_state{instance="good",device="mlx5_1",port="1"}', values: 4 1x60}
      - {series: 'coredns_ibarp_port_up{instance="good",device="bare",port="1",interface="ib2"}', values: 0x60}
      - {series: 'coredns_ibarp_link_state{instance="good",device="bare",port="1"}', values: 4x60}
    alert_rule_test:
      - {alertname: IbarpInterfaceDown, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpInterfaceDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_1, port: "1", interface: ib1}
            exp_annotations: {summary: "ib1 on bad is down, though its port is active. Run ibarpctl doctor."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_sa_queries_total{instance="bad",result="silent"}', values: 0+5x60}
      - {series: 'coredns_ibarp_sa_queries_total{instance="good",result="silent"}', values: 0+1x60}
      - {series: 'coredns_ibarp_sa_queries_total{instance="good",result="no_path"}', values: 0+20x60}
    alert_rule_test:
      - {alertname: IbarpSASilent, eval_time: 3m, exp_alerts: []}
      - alertname: IbarpSASilent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad gets no paths from the SA. Check the subnet manager, and access to umad."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_conflicts_total{instance="bad",kind="ip"}', values: 0x39 1x20}
      - {series: 'coredns_ibarp_conflicts_total{instance="good",kind="ip"}', values: 7x60}
    alert_rule_test:
      - {alertname: IbarpConflict, eval_time: 30m, exp_alerts: []}
      - alertname: IbarpConflict
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, kind: ip}
            exp_annotations: {summary: "bad heard a second claimant (ip). Its log names both."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_inventory_stale{instance="bad"}', values: 1x60}
      - {series: 'coredns_ibarp_inventory_stale{instance="good"}', values: 1x5 0x55}
    alert_rule_test:
      - {alertname: IbarpInventoryStale, eval_time: 10m, exp_alerts: []}
      - alertname: IbarpInventoryStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad cannot read an inventory file, and serves its last good contents."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_cache_evictions_total{instance="bad"}', values: 0+3x60}
      - {series: 'coredns_ibarp_cache_evictions_total{instance="good"}', values: 0 500x60}
    alert_rule_test:
      - {alertname: IbarpCacheFull, eval_time: 20m, exp_alerts: []}
      - alertname: IbarpCacheFull
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad keeps evicting nodes. Raise capacity."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_arp_drops_total{instance="bad",reason="receive_overflow"}', values: 0+3x60}
      - {series: 'coredns_ibarp_arp_drops_total{instance="good",reason="malformed"}', values: 0+3x60}
    alert_rule_test:
      - {alertname: IbarpReceiveOverflow, eval_time: 10m, exp_alerts: []}
      - alertname: IbarpReceiveOverflow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, reason: receive_overflow}
            exp_annotations: {summary: "bad keeps losing ARP packets. Raise net.core.rmem_max."}

  - interval: 1m
    input_series:
      - {series: 'coredns_ibarp_takeover_moved{instance="bad",ip="10.0.0.1",interface="ib0",to="ib1"}', values: 1x60}
      - {series: 'coredns_ibarp_takeover_moved{instance="good",ip="10.0.0.2",interface="ib0",to="ib1"}', values: 1 stale}
      - {series: 'coredns_ibarp_takeover_stuck{instance="bad",ip="10.0.2.1",interface="ib2",reason="stranded"}', values: _ 1x60}
      - {series: 'coredns_ibarp_port_up{instance="bad",device="mlx5_2",port="1",interface="ib2"}', values: 1 0x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="bad",device="mlx5_2",port="1"}', values: 400x60}
      - {series: 'coredns_ibarp_takeover_stuck{instance="good",ip="10.0.2.2",interface="ib2",reason="stranded"}', values: 1x60}
      - {series: 'coredns_ibarp_port_up{instance="good",device="mlx5_2",port="1",interface="ib2"}', values: 0x60}
      - {series: 'coredns_ibarp_link_best_rate_bits_per_second{instance="good",device="mlx5_2",port="1"}', values: 0x60}
    alert_rule_test:
      - {alertname: IbarpIPMoved, eval_time: 0m, exp_alerts: []}
      - {alertname: IbarpIPStuck, eval_time: 1m, exp_alerts: []}
      - alertname: IbarpIPMoved
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, ip: 10.0.0.1, interface: ib0, to: ib1}
            exp_annotations: {summary: "10.0.0.1 on bad has moved from ib0 to ib1."}
      - alertname: IbarpIPStuck
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, ip: 10.0.2.1, interface: ib2, reason: stranded}
            exp_annotations: {summary: "10.0.2.1 on bad is down and cannot move (stranded). Run ibarpctl doctor."}
