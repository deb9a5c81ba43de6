apiVersion: 1
datasources:
  - name: htco Prometheus
    uid: htco-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 30s # the scrape interval; $__rate_interval builds on it
