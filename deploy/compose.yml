# Prometheus, Alertmanager and Grafana beside an htco service on the same Linux machine. `htco monitoring` fills this in.
#
#   docker compose up -d
#
# They share the host's network, so that htco can keep listening on loopback. So do they. They run as the folder's owner,
# since nobody else may read its files.
name: htco

x-service: &service
  network_mode: host
  user: "1000:1000"
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

services:
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.config.file=/etc/prometheus/web.yml
      - --storage.tsdb.path=/data/prometheus
      - --storage.tsdb.retention.time=1y
      - --storage.tsdb.retention.size=20GB
      - --rules.alert.resend-delay=5m
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro,z
      - ./data:/data:z

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --web.config.file=/etc/alertmanager/web.yml
      - --storage.path=/data/alertmanager
      - --web.listen-address=127.0.0.1:9093
      - --cluster.listen-address= # else it gossips on every interface
    volumes:
      - ./prometheus:/etc/alertmanager:ro,z
      - ./data:/data:z

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SERVER_HTTP_PORT: "3000"
      GF_PATHS_DATA: /data/grafana
      GF_PATHS_PLUGINS: /data/grafana/plugins
      GF_SECURITY_ADMIN_PASSWORD__FILE: /etc/grafana/htco-password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/htco-dashboards/htco-group.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro,z
      - ./grafana/dashboards:/etc/grafana/htco-dashboards:ro,z
      - ./prometheus/password:/etc/grafana/htco-password:ro,z
      - ./data:/data:z
