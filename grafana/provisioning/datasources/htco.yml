apiVersion: 1
datasources:
  - name: htco Prometheus
    uid: htco-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    basicAuth: true
    basicAuthUser: admin
    secureJsonData:
      basicAuthPassword: $__file{/etc/grafana/htco-password}
    jsonData:
      timeInterval: 30s # the scrape interval; $__rate_interval builds on it
