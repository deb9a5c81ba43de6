apiVersion: 1
providers:
  - name: htco
    folder: htco
    type: file
    options:
      path: /etc/grafana/htco-dashboards
