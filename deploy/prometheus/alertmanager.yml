# The admin hears of everything, and each member of their own jobs. `htco monitoring` fills in the addresses.
global:
  smtp_smarthost: 127.0.0.1:25
  smtp_from: admin@example.org
  smtp_require_tls: false

route:
  receiver: admin
  group_by: [alertname, cause] # one notification for one reason, however many jobs and users it hits
  group_wait: 1m
  group_interval: 10m
  repeat_interval: 12h
  routes:
    - receiver: admin
      continue: true
    # Members hear later, so that the admin knows first.
    - receiver: member
      matchers: ['user=~"ada|bob"']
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
        text: |
          {{ range .Alerts }}{{ .Annotations.summary }}{{ if eq .Status "resolved" }}: resolved{{ else }}
          {{ or .Annotations.admin .Annotations.description }}{{ end }}

          {{ end }}{{ with .CommonAnnotations.page_url }}Page: {{ . }}
          Runbook: {{ $.CommonAnnotations.runbook_url }}
          {{ end }}Run the commands on ap.example.org.
  - name: member
    email_configs:
      - to: "{{ .GroupLabels.user }}@example.org"
        headers: *headers
        html: ""
        text: |
          {{ range .Alerts.Firing }}{{ .Annotations.summary }}
          {{ .Annotations.description }}

          {{ end }}{{ with .CommonAnnotations.page_url }}Page: {{ . }} (`htco status` prints it with your token)
          Runbook: {{ $.CommonAnnotations.runbook_url }}
          {{ end }}Run the commands on ap.example.org.

inhibit_rules:
  # While htco has no news, what it says of jobs is old.
  - source_matchers: ['alertname=~"HtcoNotPolling|HtcoServiceDown|HtcoWrongService"']
    target_matchers: ['alertname!~"HtcoNotPolling|HtcoServiceDown|HtcoWrongService|HtcoScheddUnreachable"']
    equal: [instance]
  # Waiting is no second trouble where its reason has been told.
  - source_matchers: ['alertname="HtcoJobsUnmatchable"']
    target_matchers: ['alertname=~"HtcoJobsWaitingTooLong|HtcoSweepNoProgress"']
    equal: [instance, user, sweep]
  - source_matchers: ['alertname=~"HtcoFeedSilent|HtcoJobsHeld"']
    target_matchers: ['alertname="HtcoSweepNoProgress"']
    equal: [instance, user]
  - source_matchers: ['alertname="HtcoSweepNoProgress"']
    target_matchers: ['alertname="HtcoJobsWaitingTooLong"']
    equal: [instance, user, sweep]
