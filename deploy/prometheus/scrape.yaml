# A Prometheus configuration that scrapes ibarp on every host, and loads its alerts.
# Each host's Corefile must serve metrics on the network: `prometheus :9173`.
rule_files: [alerts.yaml]

scrape_configs:
  # The alerts and the dashboards expect this name.
  - job_name: ibarp
    scrape_interval: 30s
    static_configs:
      - targets: ["node01:9173", "node02:9173"]
    # The label `host` joins ibarp's series with node_exporter's. Give that job the same rule.
    relabel_configs:
      - source_labels: [__address__]
        regex: '(.+):\d+'
        target_label: host
