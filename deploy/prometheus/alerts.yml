# Alerts count jobs by user and sweep, so they are neither one a job nor cut off by the series limit.
# Each has a runbook, which the service serves. The two that fire when it cannot do so link to a file.
groups:
  - name: htco-jobs
    rules:
      - alert: HtcoJobsHeld
        expr: sum without (schedd, sweep) (htco_held_jobs) > 0
        for: 5m
        labels:
          severity: '{{ if eq $labels.cause "person" }}info{{ else }}warning{{ end }}'
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }} held, cause {{ $labels.cause }}'
          description: >-
            Held jobs do no work and count against the queue limit.
            {{ with printf "htco_oldest_hold_timestamp_seconds{instance=%q,user=%q,cause=%q}" $labels.instance $labels.user $labels.cause | query }}
            {{- with . | first | label "reason" }}The oldest hold: "{{ . }}" {{ end }}For the remedy, run:
            htco diagnose {{ . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}Run: htco diagnose JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsheld

      - alert: HtcoJobsSlow
        expr: sum without (schedd) (htco_slow_jobs) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} far slower than finished siblings'
          description: >-
            To see what differs from the siblings, run:
            htco diagnose {{ with printf "htco_job_slow{instance=%q,user=%q,sweep=%q}" $labels.instance $labels.user $labels.sweep | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsslow

      # These read htco's verdicts and never rate() of a job's CPU time. Job ads refresh every 15 to 20 minutes,
      # so between refreshes a healthy job's rate is zero.
      - alert: HtcoJobsStalled
        expr: sum without (schedd) (htco_running_jobs{verdict="stalled"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} stalled'
          description: >-
            No CPU use and no IO: they are waiting for an event. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsstalled

      - alert: HtcoJobsLowCpu
        expr: sum without (schedd) (htco_running_jobs{verdict=~"low_cpu|starved|unused_cpus"}) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} low on CPU, verdict {{ $labels.verdict }}'
          description: >-
            They use far less CPU than they requested. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobslowcpu

      - alert: HtcoJobsSwapping
        expr: sum without (schedd) (htco_running_jobs{verdict="swapping"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} swapping'
          description: >-
            They spend their time paging and need more memory. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsswapping

      - alert: HtcoJobsNearMemoryLimit
        expr: sum without (schedd) (htco_running_jobs{verdict="memory_pressure"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} near the memory limit'
          description: >-
            They may be held or killed if they grow. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsnearmemorylimit

      - alert: HtcoGpusIdle
        expr: sum without (schedd) (htco_running_jobs{verdict="gpu_idle"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} leaving GPUs idle'
          description: >-
            They hold GPUs that they hardly use. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcogpusidle

      - alert: HtcoJobsWaitingTooLong
        expr: time() - min without (schedd) (htco_oldest_idle_timestamp_seconds) > 6 * 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'A job of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} has waited {{ $value | humanizeDuration }}'
          description: >-
            Perhaps no machine matches it. Run: condor_q -better-analyze {{ $labels.user }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobswaitingtoolong

      - alert: HtcoEvictionStorm
        expr: >-
          increase(htco_evictions_total[30m]) >= 10
          and increase(htco_evictions_total[30m])
          > ignoring (state) 0.25 * increase(htco_transitions_total{state="running"}[30m])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'About {{ $value | printf "%.0f" }} evictions in 30 minutes for {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }}'
          description: >-
            Work is being thrown away. To see where, run:
            {{ with $labels.sweep }}htco report {{ . }}{{ else }}htco events --user {{ $labels.user }} --since 1h{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoevictionstorm

  - name: htco-sweeps
    rules:
      - alert: HtcoBadHost
        expr: htco_avoided_host == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: 'Host {{ $labels.host }} fails jobs of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }}'
          description: >-
            Jobs fail there that succeed elsewhere, so htco avoids it for now. Tell the site.
            For the evidence, run: htco status {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcobadhost

      - alert: HtcoSweepHalted
        expr: htco_sweep_state{state="halted"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }} has halted'
          description: >-
            Too many of its jobs failed. Run: htco failures {{ $labels.sweep }},
            and after the fix: htco resume {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcosweephalted

      - alert: HtcoJobsUnmatchable
        expr: htco_sweep_stuck{why="unmatchable"} == 1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }} has jobs that no machine takes'
          description: >-
            They will stay idle. For the requirement that fails, run: htco status {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsunmatchable

      - alert: HtcoSweepNoProgress
        expr: >-
          htco_sweep_state{state="active"} == 1
          unless ignoring (state) htco_items{state="running"} > 0
          unless ignoring (state) delta(htco_items{state="done"}[30m]) > 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }} is making no progress'
          description: >-
            For two hours nothing has run and nothing has finished. Run: htco status {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcosweepnoprogress

      - alert: HtcoItemsUnknown
        expr: htco_items{state="unknown"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} item(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} ended without evidence'
          description: >-
            htco does not rerun them on a guess. Run: htco failures {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoitemsunknown

      - alert: HtcoCredentialExpiring
        expr: htco_credential_expiry_timestamp_seconds - time() < 6 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }}: its credential expires within six hours, or has expired'
          description: >-
            Renew it in place, as with voms-proxy-init. Then run: htco status {{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcocredentialexpiring

  - name: htco-group
    rules:
      # A halted sweep and an avoided host have alerts of their own.
      - alert: HtcoBatchFailing
        expr: >-
          sum without (outcome) (
          htco_batch_latest_jobs{outcome="failed"} >= 10
          > ignoring (outcome) 3 * htco_batch_latest_jobs{outcome="done"})
          unless on (job, instance, user, sweep) htco_sweep_state{state="halted"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} of the latest jobs of {{ $labels.user }} ({{ or $labels.sweep $labels.batch }}) have failed'
          description: >-
            Hardly any of this batch succeed. For their ids and exit codes, run:
            {{ with $labels.sweep }}htco failures {{ . }}{{ else }}condor_history -limit 20 {{ $labels.user }} -af:j ExitCode ExitSignal Err{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcobatchfailing

      - alert: HtcoHostFailing
        expr: htco_bad_host_failures > 0 unless on (job, instance, host) htco_avoided_host == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Host {{ $labels.host }} has failed {{ $value }} jobs in a row'
          description: >-
            Their siblings do well elsewhere. Tell the site. To compare it with the other hosts, run: htco hosts --since 1d
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcohostfailing

      - alert: HtcoFeedSilent
        expr: htco_feed_silent == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The service of {{ $labels.user }} has gone silent with a sweep unfinished'
          description: >-
            Queued jobs go on, but nothing is submitted or repaired. To start it again, run: htco wait
            {{ with printf "htco_sweep_state{instance=%q,user=%q,state='active'} == 1" $labels.instance $labels.user | query }}
            {{- . | first | label "sweep" }}{{ else }}NAME{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcofeedsilent

      - alert: HtcoFeedRefused
        expr: htco_feeds_refused > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} feed(s) of {{ $labels.user }} cannot be used'
          description: >-
            Their sweeps are missing from the page and from alerts. For the reason, run: htco doctor
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcofeedrefused

      - alert: HtcoGroupFolderUnreadable
        expr: htco_group_folder_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'htco at {{ $labels.instance }} cannot read its group_folder'
          description: >-
            What it says of members' sweeps is old. Run: htco doctor
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcogroupfolderunreadable

      - alert: HtcoHistoryIncomplete
        expr: >-
          (htco_history_up == 0 or delta(htco_history_complete_since_timestamp_seconds[1h]) > 0)
          unless htco_schedd_up == 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: 'htco at {{ $labels.instance }} is missing jobs from the history of {{ $labels.schedd }}'
          description: >-
            Usage and failures are undercounted. Run: htco doctor
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcohistoryincomplete

  - name: htco-service
    rules:
      - alert: HtcoScheddUnreachable
        expr: htco_schedd_up == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'htco at {{ $labels.instance }} cannot reach schedd {{ $labels.schedd }}'
          description: >-
            Work there is delayed, not lost. For the error, run: htco doctor --schedd {{ $labels.schedd }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoscheddunreachable

      # A vanished series resolves every other alert in silence.
      - alert: HtcoServiceDown
        expr: up{job="htco"} == 0 or absent(up{job="htco"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'htco{{ with $labels.instance }} at {{ . }}{{ end }} is down'
          description: >-
            Nothing is submitted or watched, and no other htco alert can fire. Run: systemctl status htco
          runbook_url: docs/runbooks.md#htcoservicedown

      # So does a service that has taken the port. `htco monitoring` writes the right one's id in here.
      - alert: HtcoWrongService
        expr: >-
          up{job="htco"} == 1
          unless on (job, instance) htco_service_info{watching="true"}
          and on (job, instance) last_over_time(htco_service_info{watching="true"}[7d])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Another service answers at {{ $labels.instance }}'
          description: >-
            It is not the one that these alerts are for, so they have resolved without cause. Run: htco doctor
          runbook_url: docs/runbooks.md#htcowrongservice

      - alert: HtcoNotPolling
        expr: >-
          time() - htco_last_poll_timestamp_seconds > ignoring (schedd) group_left () 300 + 3 * htco_poll_interval_seconds
          unless htco_schedd_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'htco at {{ $labels.instance }} has not polled {{ $labels.schedd }} for {{ $value | humanizeDuration }}'
          description: >-
            It answers scrapes, but what it reports is old. Run: htco doctor
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htconotpolling
