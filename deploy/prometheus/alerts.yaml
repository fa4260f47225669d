# Prometheus alert rules. IbarpDown expects the scrape job to be called ibarp.
groups:
  - name: ibarp
    rules:
      - alert: IbarpDown
        expr: up{job="ibarp"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. See journalctl -u ibarp."

      - alert: IbarpNotReady
        expr: coredns_ibarp_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no working IPoIB interface. Run ibarpctl doctor."

      - alert: IbarpLookupsFailing
        expr: |
          sum without (result) (rate(coredns_ibarp_lookups_total{result="servfail"}[5m]))
            / sum without (result) (rate(coredns_ibarp_lookups_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of lookups. coredns_ibarp_failures_total has the cause."

      # In these rules, a port whose best rate is zero has never been active, and is a spare.
      - alert: IbarpPortDown
        expr: coredns_ibarp_link_state == 1 and coredns_ibarp_link_best_rate_bits_per_second > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} is down."

      - alert: IbarpPortGone
        expr: coredns_ibarp_link_state == 0 and coredns_ibarp_link_best_rate_bits_per_second > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} has vanished, or its firmware does not answer."

      - alert: IbarpPortFlapping
        expr: round(increase(coredns_ibarp_link_downs_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} keeps going down. Run ibarpctl flaps."

      - alert: IbarpPortSlow
        expr: coredns_ibarp_link_rate_bits_per_second > 0 < coredns_ibarp_link_best_rate_bits_per_second
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} runs below the rate that it has had."

      - alert: IbarpPortNotActive
        expr: coredns_ibarp_link_state > 1 < 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.port }} on {{ $labels.instance }} has a link, but no subnet manager has brought it up."

      - alert: IbarpInterfaceDown
        # This is IPoIB's own trouble, such as a partition that the subnet manager has taken away.
        # The last term leaves out an interface that is meant to be down, as on a GPU host's rails.
        expr: |
          coredns_ibarp_port_up == 0
            and on (instance, device, port) coredns_ibarp_link_state == 4
            and max_over_time(coredns_ibarp_port_up[1d]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} on {{ $labels.instance }} is down, though its port is active. Run ibarpctl doctor."

      - alert: IbarpIPMoved
        expr: coredns_ibarp_takeover_moved == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ip }} on {{ $labels.instance }} has moved from {{ $labels.interface }} to {{ $labels.to }}."

      - alert: IbarpIPStuck
        # The second term leaves out a spare port.
        expr: |
          coredns_ibarp_takeover_stuck == 1 unless on (instance, interface)
            (coredns_ibarp_port_up and on (instance, device, port) coredns_ibarp_link_best_rate_bits_per_second == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.ip }} on {{ $labels.instance }} is down and cannot move ({{ $labels.reason }}). Run ibarpctl doctor."

      - alert: IbarpSASilent
        expr: |
          sum without (result) (rate(coredns_ibarp_sa_queries_total{result=~"silent|no_access"}[5m]))
            / sum without (result) (rate(coredns_ibarp_sa_queries_total[5m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no paths from the SA. Check the subnet manager, and access to umad."

      - alert: IbarpConflict
        expr: increase(coredns_ibarp_conflicts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} heard a second claimant ({{ $labels.kind }}). Its log names both."

      - alert: IbarpInventoryStale
        expr: coredns_ibarp_inventory_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read an inventory file, and serves its last good contents."

      - alert: IbarpCacheFull
        expr: rate(coredns_ibarp_cache_evictions_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps evicting nodes. Raise capacity."

      - alert: IbarpReceiveOverflow
        expr: rate(coredns_ibarp_arp_drops_total{reason="receive_overflow"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing ARP packets. Raise net.core.rmem_max."
