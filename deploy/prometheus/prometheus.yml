global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml
  - recording.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
      basic_auth:
        username: admin
        password_file: password

scrape_configs:
  - job_name: htco # HtcoServiceDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:19618"] # the `listen` setting
