# An example: the admin hears of everything, and each member of their own jobs. Replace the addresses.
global:
  smtp_smarthost: 127.0.0.1:25
  smtp_from: htco@example.org
  smtp_require_tls: false # the machine's own relay

route:
  receiver: admin
  group_by: [alertname, cause] # one notification for one reason, however many jobs and users it hits
  group_wait: 1m
  group_interval: 10m
  repeat_interval: 12h
  routes:
    - receiver: admin
      continue: true
    # Members hear later, so that the admin knows first. Narrow the matcher to those who want mail.
    - receiver: member
      matchers: ['user=~"[A-Za-z0-9._-]+"']
      group_by: [alertname, cause, user]
      group_wait: 15m
      repeat_interval: 24h

receivers:
  - name: admin
    email_configs:
      - to: admin@example.org
        send_resolved: true
        headers: &headers
          Subject: "htco, {{ .Status }}: {{ or .CommonAnnotations.summary .GroupLabels.alertname }}"
        html: ""
        text: &text |
          {{ range .Alerts }}{{ .Annotations.summary }}{{ if eq .Status "resolved" }}: resolved{{ else }}
          {{ .Annotations.description }}
          {{ with .Annotations.page_url }}Page: {{ . }}
          {{ end }}Runbook: {{ .Annotations.runbook_url }}{{ end }}

          {{ end }}
  - name: member
    email_configs:
      - to: "{{ .GroupLabels.user }}@example.org"
        headers: *headers
        html: ""
        text: *text

inhibit_rules:
  # While polls fail, what htco says of jobs is old.
  - source_matchers: ['alertname="HtcoNotPolling"']
    target_matchers: ['user=~".+"']
    equal: [instance]
