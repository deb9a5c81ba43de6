# Alerts count jobs by user and sweep, so they are neither one a job nor cut off by the series limit.
# `description` is for the jobs' owner, and `admin` for somebody who can only look. The service serves the runbooks, so the two
# alerts that fire when it cannot do so have their remedy in their text.
#
# The last two lines of most expressions keep an alert, and its timer, as they were while htco has no news. An outage then
# resolves nothing. A verdict takes a moment to come back after one, which keep_firing_for (Prometheus 2.42) bridges.
groups:
  - name: htco-jobs
    rules:
      - alert: HtcoJobsHeld
        expr: >-
          sum without (schedd, sweep) (htco_held_jobs{cause!="person"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsHeld"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }} held, cause {{ $labels.cause }}'
          description: >-
            Held jobs do no work and count against the queue limit.
            {{ with printf "htco_oldest_hold_timestamp_seconds{instance=%q,user=%q,cause=%q}" $labels.instance $labels.user $labels.cause | query }}
            {{- with . | first | label "reason" }}The oldest hold: "{{ . }}" {{ end }}For the remedy, run:
            htco diagnose {{ . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}Run: htco diagnose JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can edit or release them.
            {{ with printf "htco_oldest_hold_timestamp_seconds{instance=%q,user=%q,cause=%q}" $labels.instance $labels.user $labels.cause | query }}
            {{- with . | first | label "reason" }}The oldest hold: "{{ . }}" {{ end }}For what to tell them, run:
            htco diagnose {{ . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}Run: htco status{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsheld

      # A job that is slow because it hangs or starves has an alert that says so.
      - alert: HtcoJobsSlow
        expr: >-
          sum without (schedd) (htco_slow_jobs) > 0
          unless sum without (schedd) (htco_slow_jobs)
          <= sum without (schedd, verdict) (htco_running_jobs{verdict=~"stalled|low_cpu|starved|swapping"})
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsSlow"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} far slower than finished siblings'
          description: >-
            To see what differs from the siblings, run:
            htco diagnose {{ with printf "htco_job_slow{instance=%q,user=%q,sweep=%q}" $labels.instance $labels.user $labels.sweep | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            If a host is to blame, tell the site. To see, run:
            htco diagnose {{ with printf "htco_job_slow{instance=%q,user=%q,sweep=%q}" $labels.instance $labels.user $labels.sweep | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsslow

      # These read htco's verdicts and never rate() of a job's CPU time. Job ads refresh every 15 to 20 minutes,
      # so between refreshes a healthy job's rate is zero.
      - alert: HtcoJobsStalled
        expr: >-
          sum without (schedd) (htco_running_jobs{verdict="stalled"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsStalled"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} stalled'
          description: >-
            No CPU use and no IO: they are waiting for an event. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can change them. For the evidence, run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsstalled

      - alert: HtcoJobsLowCpu
        expr: >-
          sum without (schedd) (htco_running_jobs{verdict=~"low_cpu|starved|unused_cpus"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsLowCpu"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 30m
        keep_firing_for: 2m
        labels:
          severity: info
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} low on CPU, verdict {{ $labels.verdict }}'
          description: >-
            They use far less CPU than they requested. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can change them. For the evidence, run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobslowcpu

      - alert: HtcoJobsSwapping
        expr: >-
          sum without (schedd) (htco_running_jobs{verdict="swapping"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsSwapping"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} swapping'
          description: >-
            They spend their time paging and need more memory. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can change them. For the evidence, run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsswapping

      - alert: HtcoJobsNearMemoryLimit
        expr: >-
          sum without (schedd) (htco_running_jobs{verdict="memory_pressure"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsNearMemoryLimit"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} near the memory limit'
          description: >-
            They may be held or killed if they grow. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can change them. For the evidence, run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsnearmemorylimit

      - alert: HtcoGpusIdle
        expr: >-
          sum without (schedd) (htco_running_jobs{verdict="gpu_idle"}) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoGpusIdle"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 30m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} leaving GPUs idle'
          description: >-
            They hold GPUs that they hardly use. Run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          admin: >-
            Only {{ $labels.user }} can change them. For the evidence, run:
            htco diagnose {{ with printf "htco_job_verdict{instance=%q,user=%q,sweep=%q,verdict=%q}" $labels.instance $labels.user $labels.sweep $labels.verdict | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcogpusidle

      - alert: HtcoJobsWaitingTooLong
        expr: >-
          time() - min without (schedd) (htco_oldest_idle_timestamp_seconds) > 6 * 3600
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsWaitingTooLong"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'A job of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} has waited {{ $value | humanizeDuration }}'
          description: >-
            Perhaps no machine matches it. Run: condor_q -better-analyze {{ $labels.user }}
          admin: >-
            To see who holds the pool, and against which quota, run: htco status
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobswaitingtoolong

      - alert: HtcoEvictionStorm
        expr: >-
          increase(htco_evictions_total[30m]) >= 10
          and increase(htco_evictions_total[30m])
          > ignoring (state) 0.25 * increase(htco_transitions_total{state="running"}[30m])
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoEvictionStorm"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'About {{ $value | printf "%.0f" }} evictions in 30 minutes for {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }}'
          description: >-
            Work is being thrown away. To see where, run:
            {{ with $labels.sweep }}htco report {{ . }}{{ else }}htco events --user {{ $labels.user }} --since 1h{{ end }}
          admin: >-
            If a few hosts stand out, tell the site. Run: htco hosts --since 1d
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoevictionstorm

  - name: htco-sweeps
    rules:
      - alert: HtcoBadHost
        expr: >-
          htco_avoided_host == 1
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoBadHost"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: 'Host {{ $labels.host }} fails jobs of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }}'
          description: >-
            Jobs fail there that succeed elsewhere, so htco avoids it for now. Tell the site.
            For the evidence, run: htco status {{ $labels.sweep }}
          admin: >-
            Their service avoids it for now. Tell the site. To compare it with the others, run: htco hosts --since 1d
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcobadhost

      - alert: HtcoSweepHalted
        expr: >-
          htco_sweep_state{state="halted"} == 1
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoSweepHalted"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }} has halted'
          description: >-
            Too many of its jobs failed. Run: htco failures {{ $labels.sweep }},
            and after the fix: htco resume {{ $labels.sweep }}
          admin: >-
            Only {{ $labels.user }} can resume it. For the causes, run: htco failures {{ $labels.user }}/{{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcosweephalted

      - alert: HtcoJobsUnmatchable
        expr: >-
          htco_sweep_stuck{why="unmatchable"} == 1
          or max without (schedd, job_id) (htco_unmatchable_job)
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoJobsUnmatchable"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ with $labels.sweep }}Sweep {{ . }} of {{ end }}{{ $labels.user }} has jobs that no machine takes'
          description: >-
            They will stay idle. For the requirement that fails, run:
            {{ with $labels.sweep }}htco status {{ . }}{{ else }}htco diagnose {{ with printf "htco_unmatchable_job{instance=%q,user=%q}" $labels.instance $labels.user | query }}
            {{- . | first | label "job_id" }}@{{ . | first | label "schedd" }}{{ else }}JOB{{ end }}{{ end }}
          admin: >-
            Only {{ $labels.user }} can change their requests. For the one that fails, run:
            htco status{{ with $labels.sweep }} {{ $labels.user }}/{{ . }}{{ end }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcojobsunmatchable

      - alert: HtcoSweepNoProgress
        expr: >-
          htco_sweep_state{state="active"} == 1
          unless ignoring (state) htco_items{state="running"} > 0
          unless ignoring (state) delta(htco_items{state="done"}[30m]) > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoSweepNoProgress"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }} is making no progress'
          description: >-
            For two hours nothing has run and nothing has finished. Run: htco status {{ $labels.sweep }}
          admin: >-
            For its reason, run: htco status {{ $labels.user }}/{{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcosweepnoprogress

      - alert: HtcoItemsUnknown
        expr: >-
          htco_items{state="unknown"} > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoItemsUnknown"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} item(s) of {{ $labels.user }}{{ with $labels.sweep }} (sweep {{ . }}){{ end }} ended without evidence'
          description: >-
            htco does not rerun them on a guess. Run: htco failures {{ $labels.sweep }}
          admin: >-
            Only {{ $labels.user }} can tell whether they ran. For their number and hosts, run: htco failures {{ $labels.user }}/{{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoitemsunknown

      - alert: HtcoCredentialExpiring
        expr: >-
          htco_credential_expiry_timestamp_seconds - time() < 6 * 3600
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoCredentialExpiring"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Sweep {{ $labels.sweep }} of {{ $labels.user }}: its credential expires within six hours, or has expired'
          description: >-
            Renew it in place, as with voms-proxy-init. Then run: htco status {{ $labels.sweep }}
          admin: >-
            Only {{ $labels.user }} can renew it. For the time, run: htco status {{ $labels.user }}/{{ $labels.sweep }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcocredentialexpiring

  - name: htco-group
    rules:
      # A halted sweep, a stopped DAG and an avoided host have alerts of their own.
      - alert: HtcoBatchFailing
        expr: >-
          (sum without (outcome) (
          htco_batch_ended_jobs{outcome="failed"} >= 5
          >= ignoring (outcome) htco_batch_ended_jobs{outcome="done"} / 3
          or htco_batch_latest_jobs{outcome="failed"} >= 10
          >= ignoring (outcome) 3 * htco_batch_latest_jobs{outcome="done"})
          unless on (job, instance, user, sweep) htco_sweep_state{state="halted"} == 1
          unless on (job, instance, user, batch) htco_batch_stopped)
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoBatchFailing"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} job(s) of {{ $labels.user }} ({{ or $labels.sweep $labels.batch }}) have failed'
          description: >-
            Hardly any of its latest jobs succeed, or it has ended with over a quarter failed. For their ids and exit codes, run:
            {{ with $labels.sweep }}htco failures {{ . }}{{ else }}condor_history -limit 20 {{ $labels.user }} -af:j ExitCode ExitSignal Err{{ end }}
          admin: >-
            Only {{ $labels.user }} can read their output. For the causes and hosts, run:
            htco failures {{ $labels.user }}/{{ or $labels.sweep $labels.batch | reReplaceAll "[^A-Za-z0-9_.+@-]" "_" }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcobatchfailing

      - alert: HtcoBatchStopped
        expr: >-
          htco_batch_stopped == 1
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoBatchStopped"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'The {{ if eq $labels.kind "dag" }}DAG{{ else }}job factory{{ end }} {{ $labels.batch }} of {{ $labels.user }} has stopped'
          description: >-
            {{ $labels.reason }} Run:
            {{ if eq $labels.kind "dag" }}condor_history -limit 20 {{ $labels.user }} -af:j DAGNodeName ExitCode Err{{ else }}condor_q -factory -wide {{ $labels.user }}{{ end }}
          admin: >-
            {{ $labels.reason }} Only {{ $labels.user }} can start it again. For its progress, run:
            htco status {{ $labels.user }}/{{ or $labels.sweep $labels.batch | reReplaceAll "[^A-Za-z0-9_.+@-]" "_" }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcobatchstopped

      - alert: HtcoHostFailing
        expr: >-
          htco_bad_host_failures > 0 unless on (job, instance, host) htco_avoided_host == 1
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoHostFailing"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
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
        expr: >-
          htco_feed_silent == 1
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoFeedSilent"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The service of {{ $labels.user }} has gone silent with a sweep unfinished'
          description: >-
            Queued jobs go on, but nothing is submitted or repaired. To start it again, run: htco wait
            {{ with printf "htco_sweep_state{instance=%q,user=%q,state='active'} == 1" $labels.instance $labels.user | query }}
            {{- . | first | label "sweep" }}{{ else }}NAME{{ end }}
          admin: >-
            Only {{ $labels.user }} can start it, and `htco autostart on` would do that for them. For their sweeps, run: htco status
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcofeedsilent

      - alert: HtcoFeedRefused
        expr: >-
          htco_feeds_refused > 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoFeedRefused"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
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
        expr: >-
          htco_group_folder_up == 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoGroupFolderUnreadable"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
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
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoHistoryIncomplete"}) and on (job, instance) up
          unless on (job, instance) htco_up_to_date == 1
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
        expr: >-
          htco_schedd_up == 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoScheddUnreachable"}) and on (job, instance) up == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'htco at {{ $labels.instance }} cannot reach schedd {{ $labels.schedd }}'
          description: >-
            Work there is delayed, not lost. For the error, run: htco doctor --schedd {{ $labels.schedd }}
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htcoscheddunreachable

      - alert: HtcoServiceDown
        expr: up{job="htco"} == 0 or absent(up{job="htco"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'htco{{ with $labels.instance }} at {{ . }}{{ end }} is down'
          description: >-
            Nothing is watched, and the other alerts stay as they were. Its log is service.log in its state folder, or else in
            systemd's journal. To start it, run: htco autostart on

      # Another service may have taken the port. `htco monitoring` writes the right one's id in here.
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
            It is not the one that these alerts are for, so they stay as they were. Ask whoever has the port to set group_folder
            and stop their service. If yours has a new state folder, write these rules again. Then run: htco doctor

      - alert: HtcoNotPolling
        expr: >-
          time() - htco_last_poll_timestamp_seconds > ignoring (schedd) group_left () 300 + 3 * htco_poll_interval_seconds
          unless htco_schedd_up == 0
          or max without (alertname, alertstate, severity) (ALERTS{alertname="HtcoNotPolling"}) and on (job, instance) up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'htco at {{ $labels.instance }} has not polled {{ $labels.schedd }} for {{ $value | humanizeDuration }}'
          description: >-
            It answers scrapes, but what it reports is old. Run: htco doctor
          page_url: http://127.0.0.1:19618/
          runbook_url: http://127.0.0.1:19618/runbooks#htconotpolling
