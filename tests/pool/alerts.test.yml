# For `promtool test rules`. The first tests take each alert from quiet to firing to resolved.
rule_files:
  - ../../deploy/prometheus/alerts.yml
  - ../../deploy/prometheus/recording.yml

tests:
  - name: HtcoJobsHeld
    interval: 1m
    input_series:
      - { series: 'htco_held_jobs{user="ada",sweep="scan",cause="memory"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsHeld 'count(ALERTS{alertname="HtcoJobsHeld",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsHeld, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsHeld, exp_samples: [] }

  - name: HtcoJobsSlow
    interval: 1m
    input_series:
      - { series: 'htco_slow_jobs{user="ada",sweep="scan"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsSlow 'count(ALERTS{alertname="HtcoJobsSlow",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsSlow, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsSlow, exp_samples: [] }

  - name: HtcoJobsStalled
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="stalled"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsStalled 'count(ALERTS{alertname="HtcoJobsStalled",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsStalled, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsStalled, exp_samples: [] }

  - name: HtcoJobsLowCpu
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="low_cpu"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsLowCpu 'count(ALERTS{alertname="HtcoJobsLowCpu",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsLowCpu, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsLowCpu, exp_samples: [] }

  - name: HtcoJobsSwapping
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="swapping"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsSwapping 'count(ALERTS{alertname="HtcoJobsSwapping",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsSwapping, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsSwapping, exp_samples: [] }

  - name: HtcoJobsNearMemoryLimit
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="memory_pressure"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsNearMemoryLimit 'count(ALERTS{alertname="HtcoJobsNearMemoryLimit",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoJobsNearMemoryLimit, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsNearMemoryLimit, exp_samples: [] }

  - name: HtcoGpusIdle
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="gpu_idle"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoGpusIdle 'count(ALERTS{alertname="HtcoGpusIdle",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoGpusIdle, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoGpusIdle, exp_samples: [] }

  - name: HtcoBadHost
    interval: 1m
    input_series:
      - { series: 'htco_avoided_host{user="ada",sweep="scan",host="node7"}', values: 0x9 1x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoBadHost 'count(ALERTS{alertname="HtcoBadHost",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoBadHost, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoBadHost, exp_samples: [] }

  - name: HtcoSweepHalted
    interval: 1m
    input_series:
      - { series: 'htco_sweep_state{user="ada",sweep="scan",state="halted"}', values: 0x9 1x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoSweepHalted 'count(ALERTS{alertname="HtcoSweepHalted",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoSweepHalted, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoSweepHalted, exp_samples: [] }

  - name: HtcoJobsUnmatchable
    interval: 1m
    input_series:
      - { series: 'htco_sweep_stuck{user="ada",sweep="scan",why="unmatchable"}', values: _x10 1x59 stale }
      - { series: 'htco_sweep_stuck{user="ada",sweep="other",why="busy_pool"}', values: 1x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoJobsUnmatchable 'count(ALERTS{alertname="HtcoJobsUnmatchable",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 14m, expr: *HtcoJobsUnmatchable, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoJobsUnmatchable, exp_samples: [] }

  - name: HtcoItemsUnknown
    interval: 1m
    input_series:
      - { series: 'htco_items{user="ada",sweep="scan",state="unknown"}', values: 0x9 3x59 0x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoItemsUnknown 'count(ALERTS{alertname="HtcoItemsUnknown",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoItemsUnknown, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoItemsUnknown, exp_samples: [] }

  - name: HtcoJobsWaitingTooLong
    interval: 1m
    input_series:
      - { series: 'htco_oldest_idle_timestamp_seconds{user="ada",sweep="scan"}', values: 0x420 stale }
    promql_expr_test:
      - { eval_time: 6h, expr: &HtcoJobsWaitingTooLong 'count(ALERTS{alertname="HtcoJobsWaitingTooLong",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 7h, expr: *HtcoJobsWaitingTooLong, exp_samples: [value: 1] }
      - { eval_time: 425m, expr: *HtcoJobsWaitingTooLong, exp_samples: [] }

  - name: HtcoEvictionStorm
    interval: 1m
    input_series:
      - { series: 'htco_evictions_total{user="ada",sweep="scan"}', values: 0+1x59 60+20x30 660x60 }
      - { series: 'htco_transitions_total{user="ada",sweep="scan",state="running"}', values: 0+20x150 }
    promql_expr_test:
      - { eval_time: 59m, expr: &HtcoEvictionStorm 'count(ALERTS{alertname="HtcoEvictionStorm",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 90m, expr: *HtcoEvictionStorm, exp_samples: [value: 1] }
      - { eval_time: 150m, expr: *HtcoEvictionStorm, exp_samples: [] }

  - name: HtcoSweepNoProgress
    interval: 1m
    input_series:
      - { series: 'htco_sweep_state{user="ada",sweep="scan",state="active"}', values: 1x600 }
      - { series: 'htco_items{user="ada",sweep="scan",state="running"}', values: 5x179 0x420 }
      - { series: 'htco_items{user="ada",sweep="scan",state="done"}', values: 0x179 0+1x180 180x179 181x60 }
    promql_expr_test:
      - { eval_time: 6h, expr: &HtcoSweepNoProgress 'count(ALERTS{alertname="HtcoSweepNoProgress",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 530m, expr: *HtcoSweepNoProgress, exp_samples: [value: 1] }
      - { eval_time: 545m, expr: *HtcoSweepNoProgress, exp_samples: [] }

  - name: HtcoCredentialExpiring
    interval: 1m
    input_series:
      - { series: 'htco_credential_expiry_timestamp_seconds{user="ada",sweep="scan"}', values: 25200x120 90000x10 }
    promql_expr_test:
      - { eval_time: 1h, expr: &HtcoCredentialExpiring 'count(ALERTS{alertname="HtcoCredentialExpiring",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 2h, expr: *HtcoCredentialExpiring, exp_samples: [value: 1] }
      - { eval_time: 125m, expr: *HtcoCredentialExpiring, exp_samples: [] }

  - name: HtcoBatchFailing
    interval: 1m
    input_series:
      - { series: 'htco_batch_latest_jobs{user="ada",batch="fit",outcome="failed"}', values: 9x9 20x59 12x9 }
      - { series: 'htco_batch_latest_jobs{user="ada",batch="fit",outcome="done"}', values: 0x69 8x9 }
      - { series: 'htco_batch_latest_jobs{user="ada",sweep="halts",outcome="failed"}', values: 20x80 }
      - { series: 'htco_batch_latest_jobs{user="ada",sweep="halts",outcome="done"}', values: 0x80 }
      - { series: 'htco_sweep_state{user="ada",sweep="halts",state="halted"}', values: 1x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoBatchFailing 'count(ALERTS{alertname="HtcoBatchFailing",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoBatchFailing, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoBatchFailing, exp_samples: [] }

  - name: HtcoHostFailing
    interval: 1m
    input_series:
      - { series: 'htco_bad_host_failures{host="node7"}', values: _x10 6x59 stale }
      - { series: 'htco_bad_host_failures{host="node8"}', values: 6x80 }
      - { series: 'htco_avoided_host{user="ada",sweep="scan",host="node8"}', values: 1x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoHostFailing 'count(ALERTS{alertname="HtcoHostFailing",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoHostFailing, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoHostFailing, exp_samples: [] }

  - name: HtcoFeedSilent
    interval: 1m
    input_series:
      - { series: 'htco_feed_silent{user="ada"}', values: 0x9 1x59 0x9 }
      - { series: 'htco_feed_silent{user="bob"}', values: 0x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoFeedSilent 'count(ALERTS{alertname="HtcoFeedSilent",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoFeedSilent, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoFeedSilent, exp_samples: [] }

  - name: HtcoFeedRefused
    interval: 1m
    input_series:
      - { series: 'htco_feeds_refused{user="ada"}', values: _x10 1x59 stale }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoFeedRefused 'count(ALERTS{alertname="HtcoFeedRefused",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoFeedRefused, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoFeedRefused, exp_samples: [] }

  - name: HtcoGroupFolderUnreadable
    interval: 1m
    input_series:
      - { series: 'htco_group_folder_up', values: 1x9 0x59 1x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoGroupFolderUnreadable 'count(ALERTS{alertname="HtcoGroupFolderUnreadable",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoGroupFolderUnreadable, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoGroupFolderUnreadable, exp_samples: [] }

  - name: HtcoHistoryIncomplete
    interval: 1m
    input_series:
      - { series: 'htco_history_up{schedd="ap1"}', values: 1x80 }
      - { series: 'htco_history_complete_since_timestamp_seconds{schedd="ap1"}', values: 0x11 600x70 }
      - { series: 'htco_history_up{schedd="down"}', values: 0x80 }
      - { series: 'htco_schedd_up{schedd="down"}', values: 0x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoHistoryIncomplete 'count(ALERTS{alertname="HtcoHistoryIncomplete",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoHistoryIncomplete, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoHistoryIncomplete, exp_samples: [] }

  - name: HtcoWrongService
    interval: 1m
    input_series:
      - { series: 'up{job="htco",instance="a"}', values: 1x80 }
      - { series: 'htco_service_info{job="htco",instance="a",service="1",watching="true"}', values: 1x9 stale _x59 1x9 }
      - { series: 'up{job="htco",instance="never watched"}', values: 1x80 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoWrongService 'count(ALERTS{alertname="HtcoWrongService",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoWrongService, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoWrongService, exp_samples: [] }

  - name: HtcoScheddUnreachable
    interval: 1m
    input_series:
      - { series: 'htco_schedd_up{schedd="ap1"}', values: 1x9 0x29 1x9 }
    promql_expr_test:
      - { eval_time: 15m, expr: &HtcoScheddUnreachable 'count(ALERTS{alertname="HtcoScheddUnreachable",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 35m, expr: *HtcoScheddUnreachable, exp_samples: [value: 1] }
      - { eval_time: 45m, expr: *HtcoScheddUnreachable, exp_samples: [] }

  - name: HtcoServiceDown
    interval: 1m
    input_series:
      - { series: 'up{job="htco",instance="ap1:19618"}', values: 1x9 0x9 1x9 }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoServiceDown 'count(ALERTS{alertname="HtcoServiceDown",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 15m, expr: *HtcoServiceDown, exp_samples: [value: 1] }
      - { eval_time: 25m, expr: *HtcoServiceDown, exp_samples: [] }

  - name: HtcoNotPolling
    interval: 1m
    input_series:
      - { series: 'htco_last_poll_timestamp_seconds{schedd="ap1"}', values: 0+60x10 600x28 2400+60x9 }
      - { series: 'htco_schedd_up{schedd="ap1"}', values: 1x50 }
      - { series: 'htco_poll_interval_seconds', values: 15x50 }
    promql_expr_test:
      - { eval_time: 15m, expr: &HtcoNotPolling 'count(ALERTS{alertname="HtcoNotPolling",alertstate="firing"})', exp_samples: [] }
      - { eval_time: 35m, expr: *HtcoNotPolling, exp_samples: [value: 1] }
      - { eval_time: 45m, expr: *HtcoNotPolling, exp_samples: [] }

  - name: Five hundred jobs held for one reason are one alert, which names a job
    interval: 1m
    input_series:
      - { series: 'htco_held_jobs{schedd="ap1",user="ada",sweep="scan",cause="memory"}', values: 300x10 }
      - { series: 'htco_held_jobs{schedd="ap2",user="ada",cause="memory"}', values: 200x10 }
      - { series: 'htco_oldest_hold_timestamp_seconds{job_id="7.0",user="bob",cause="memory"}', values: 1x10 }
      - { series: 'htco_oldest_hold_timestamp_seconds{instance="another",job_id="1.0",user="ada",cause="memory"}', values: 1x10 }
      - { series: 'htco_oldest_hold_timestamp_seconds{schedd="ap1",job_id="12.10",user="ada",reason="Over 2 GB {{ x }}",cause="memory"}', values: 1x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: HtcoJobsHeld
        exp_alerts:
          - exp_labels: { user: ada, cause: memory, severity: warning }
            exp_annotations:
              summary: 500 job(s) of ada held, cause memory
              description: >-
                Held jobs do no work and count against the queue limit. The oldest hold: "Over 2 GB {{ x }}"
                For the remedy, run: htco diagnose 12.10@ap1
              admin: >-
                Only ada can edit or release them. The oldest hold: "Over 2 GB {{ x }}"
                For what to tell them, run: htco diagnose 12.10@ap1
              page_url: http://127.0.0.1:19618/
              runbook_url: http://127.0.0.1:19618/runbooks#htcojobsheld

  - name: A watched job has no sweep, and a name with a quote stays text
    interval: 1m
    input_series:
      - { series: 'htco_running_jobs{user="o\"neil",verdict="stalled"}', values: 1x15 }
      - { series: 'htco_job_verdict{job_id="3.0",user="o\"neil",sweep="scan",verdict="stalled"}', values: 1x15 }
      - { series: 'htco_job_verdict{schedd="ap2",job_id="4.0",user="o\"neil",verdict="stalled"}', values: 1x15 }
    alert_rule_test:
      - eval_time: 15m
        alertname: HtcoJobsStalled
        exp_alerts:
          - exp_labels: { user: o"neil, verdict: stalled, severity: warning }
            exp_annotations:
              summary: 1 job(s) of o"neil stalled
              description: "No CPU use and no IO: they are waiting for an event. Run: htco diagnose 4.0@ap2"
              admin: 'Only o"neil can change them. For the evidence, run: htco diagnose 4.0@ap2'
              page_url: http://127.0.0.1:19618/
              runbook_url: http://127.0.0.1:19618/runbooks#htcojobsstalled

  # A busy one-core job as its ad shows it: no CPU at first, then flat between refreshes.
  - name: Stale ads do not flag a healthy job
    interval: 1m
    input_series:
      - { series: 'up{job="htco"}', values: 1x90 }
      - { series: 'htco_job_cpu_user_seconds_total{job_id="5.0"}', values: 0x19 610x19 1810x19 3010x30 }
      - { series: 'htco_job_sample_timestamp_seconds{job_id="5.0"}', values: 0x19 610x19 1810x19 3010x30 }
      - { series: 'htco_running_jobs{user="ada",verdict="not_enough_data"}', values: 1x19 stale }
      - { series: 'htco_running_jobs{user="ada",verdict="healthy"}', values: _x20 1x70 }
    promql_expr_test:
      - eval_time: 55m
        expr: sum(rate(htco_job_cpu_user_seconds_total[10m]))
        exp_samples: [value: 0]
      - { eval_time: 90m, expr: "count_over_time(ALERTS[2h])", exp_samples: [] }

  - name: A service that was never scraped is down
    interval: 1m
    input_series:
      - { series: 'up{job="node"}', values: 1x10 }
    promql_expr_test:
      - { eval_time: 10m, expr: *HtcoServiceDown, exp_samples: [value: 1] }

  - name: An unreachable schedd is not also a service that has stopped polling
    interval: 1m
    input_series:
      - { series: 'htco_last_poll_timestamp_seconds{schedd="ap1"}', values: 0x40 }
      - { series: 'htco_schedd_up{schedd="ap1"}', values: 0x40 }
      - { series: htco_poll_interval_seconds, values: 15x40 }
    promql_expr_test:
      - { eval_time: 40m, expr: *HtcoScheddUnreachable, exp_samples: [value: 1] }
      - { eval_time: 40m, expr: *HtcoNotPolling, exp_samples: [] }

  - name: Use is recorded by user and by sweep
    interval: 1m
    input_series:
      - { series: 'htco_used_cores{user="ada",sweep="scan"}', values: 3x5 }
      - { series: 'htco_unused_cores{user="ada",sweep="scan"}', values: 9x5 }
      - { series: 'htco_used_cores{user="ada"}', values: 1x5 }
    promql_expr_test:
      - { eval_time: 5m, expr: 'sum(user:htco_used_cores:sum{user="ada"})', exp_samples: [value: 4] }
      - { eval_time: 5m, expr: 'sum(sweep:htco_used_cores:ratio{sweep="scan"})', exp_samples: [value: 0.25] }

  - name: HtcoBatchStopped
    interval: 1m
    input_series:
      - { series: 'htco_batch_stopped{user="ada",batch="a.dag+1",kind="dag",reason="why"}', values: _x10 1x59 stale }
      - { series: 'htco_batch_ended_jobs{user="ada",batch="a.dag+1",outcome="failed"}', values: _x10 9x59 stale }
      - { series: 'htco_batch_ended_jobs{user="ada",batch="a.dag+1",outcome="done"}', values: _x10 0x59 stale }
    promql_expr_test:
      - { eval_time: 10m, expr: &HtcoBatchStopped 'count(ALERTS{alertstate="firing",user="ada"})', exp_samples: [] }
      - { eval_time: 65m, expr: *HtcoBatchStopped, exp_samples: [value: 1] }
      - { eval_time: 75m, expr: *HtcoBatchStopped, exp_samples: [] }

  - name: work that ends with a large share of failures is one alert
    interval: 1m
    input_series:
      - { series: 'htco_batch_ended_jobs{user="ada",sweep="scan",outcome="failed"}', values: 12x9 }
      - { series: 'htco_batch_ended_jobs{user="ada",sweep="scan",outcome="done"}', values: 18x9 }
      - { series: 'htco_batch_ended_jobs{user="bob",batch="fit",outcome="failed"}', values: 25x9 }
      - { series: 'htco_batch_ended_jobs{user="bob",batch="fit",outcome="done"}', values: 5x9 }
      - { series: 'htco_batch_latest_jobs{user="bob",batch="fit",outcome="failed"}', values: 20x9 }
      - { series: 'htco_batch_latest_jobs{user="bob",batch="fit",outcome="done"}', values: 0x9 }
      - { series: 'htco_batch_ended_jobs{user="eve",sweep="big",outcome="failed"}', values: 12x9 }
      - { series: 'htco_batch_ended_jobs{user="eve",sweep="big",outcome="done"}', values: 988x9 }
    promql_expr_test:
      - eval_time: 5m
        expr: count by (user) (ALERTS{alertname="HtcoBatchFailing",alertstate="firing"})
        exp_samples: [{ labels: '{user="ada"}', value: 1 }, { labels: '{user="bob"}', value: 1 }]

  - name: an outage resolves nothing and restarts no timer
    interval: 1m
    input_series:
      - { series: 'up{job="htco",instance="a"}', values: 1x9 0x59 1x19 }
      - { series: 'htco_up_to_date{job="htco",instance="a"}', values: 1x9 stale _x59 1x19 }
      - { series: 'htco_held_jobs{job="htco",instance="a",user="ada",cause="memory"}', values: 3x9 stale _x59 3x9 0x9 }
      - { series: 'htco_running_jobs{job="htco",instance="a",user="ada",verdict="gpu_idle"}', values: 1x9 stale _x59 1x9 0x9 }
    promql_expr_test:
      - { eval_time: 11m, expr: &outage 'count(ALERTS{user="ada",alertstate="firing"})', exp_samples: [value: 1] }
      - { eval_time: 69m, expr: *outage, exp_samples: [value: 2] }
      - { eval_time: 71m, expr: *outage, exp_samples: [value: 2] }
      - { eval_time: 85m, expr: *outage, exp_samples: [] }

  - name: a hung job is one alert, and a deliberate hold is none
    interval: 1m
    input_series:
      - { series: 'htco_held_jobs{user="ada",cause="person"}', values: 110x59 }
      - { series: 'htco_slow_jobs{user="ada",sweep="scan"}', values: 1x59 }
      - { series: 'htco_running_jobs{user="ada",sweep="scan",verdict="stalled"}', values: 1x59 }
    promql_expr_test:
      - eval_time: 50m
        expr: count by (alertname) (ALERTS{user="ada"})
        exp_samples: [{ labels: '{alertname="HtcoJobsStalled"}', value: 1 }]
