"""What each dashboard shows: group → sweep → job, and beside them trouble and the service."""

from grafana.parts import Board, Panel, figure, graph, listing, scoped, variable
from grafana.promql import SAME_JOB, per_minute, quantile, quantiles, rate, running_seconds, troubled, where

USER = '{user=~"$user"}'
SWEEP = '{user=~"$user",sweep=~"$sweep"}'
JOB = '{schedd="$schedd",job_id="$job_id"}'
TO_JOB = ("htco-job", "schedd", "job_id")
TO_SWEEP = ("htco-sweep", "user", "sweep")
USERS = variable("user", scoped("htco_jobs{}"), all_value=".*")


def job_counts(selector: str) -> list[Panel]:
    def jobs(state: str) -> str:
        return "sum(htco_jobs" + where(selector, f'state="{state}"') + ")"

    return [
        figure("Running", "Jobs that are running.", "short", jobs("running")),
        figure("Idle", "Jobs that wait in the queue for a machine.", "short", jobs("idle")),
        figure("Held", "Jobs on hold.", "short", jobs("held"), bad_from=1),
        figure(
            "Slow",
            "Running jobs far beyond the run time of their finished siblings.",
            "short",
            f"sum(htco_slow_jobs{selector})",
            bad_from=1,
        ),
    ]


GROUP = Board(
    "htco-group",
    "Group",
    [USERS],
    [
        job_counts(USER),
        [
            graph(
                "Running jobs by user",
                "Who is using the pool.",
                "short",
                {"{{user}}": "sum by (user) (htco_jobs" + where(USER, 'state="running"') + ")"},
                stacked=True,
            ),
            graph(
                "Jobs ending, a minute",
                "By outcome.",
                "short",
                per_minute(f"htco_outcomes_total{USER}", "outcome"),
                stacked=True,
            ),
        ],
        [
            listing(
                "Users",
                "Jobs in the queue. Click a user to see all of their jobs, watched ones too.",
                "short",
                f"sum by (user) (htco_jobs{USER})",
                value="jobs",
                link=("htco-sweep", "user"),
            ),
            listing(
                "Sweeps",
                "The share of each sweep's items that is done. Click a sweep to open it.",
                "percentunit",
                "sum by (user, sweep) (htco_items" + where(USER, 'state="done"') + ")"
                f" / sum by (user, sweep) (htco_items{USER})",
                value="done",
                link=TO_SWEEP,
            ),
        ],
        [
            graph(
                "CPU efficiency",
                "CPU time used against requested, over finished jobs.",
                "percentunit",
                {"{{user}} {{sweep}}": f"htco_cpu_efficiency_ratio{USER}"},
            ),
            graph(
                "Memory efficiency",
                "Peak memory against requested, over finished jobs.",
                "percentunit",
                {"{{user}} {{sweep}}": f"htco_memory_efficiency_ratio{USER}"},
            ),
        ],
    ],
)

SWEEPS = Board(
    "htco-sweep",
    "Sweep",
    [USERS, variable("sweep", scoped(f"htco_items{USER}"), all_value=".*")],
    [
        job_counts(SWEEP),
        [
            graph(
                "Items",
                "Every item, by state. Watched jobs have no items.",
                "short",
                {"{{state}}": f"sum by (state) (htco_items{SWEEP})"},
                stacked=True,
            ),
            graph(
                "Verdicts",
                "Running jobs, by what limits them.",
                "short",
                {"{{verdict}}": f"sum by (verdict) (htco_running_jobs{SWEEP})"},
                stacked=True,
            ),
        ],
        [
            graph(
                "Waiting time",
                "How long the jobs that started had waited.",
                "s",
                quantiles(f"htco_wait_seconds_bucket{SWEEP}"),
            ),
            graph(
                "Run time",
                "How long the jobs that ended had run.",
                "s",
                quantiles(f"htco_run_seconds_bucket{SWEEP}"),
            ),
            graph(
                "Retries and evictions, a minute",
                "Retries by cause, and evictions.",
                "short",
                per_minute(f"htco_retries_total{SWEEP}", "cause")
                | {"evictions": f"60 * sum({rate(f'htco_evictions_total{SWEEP}')})"},
            ),
        ],
        [
            listing(
                "Running jobs",
                "As many as the series limit allows. Click a job to open it.",
                "dtdurations",
                running_seconds(
                    f"htco_job_info{SWEEP} * {SAME_JOB} group_left (verdict) htco_job_verdict{{}}",
                    "schedd, job_id, user, sweep, item, batch, host, verdict",
                ),
                value="running for",
                link=TO_JOB,
            ),
        ],
    ],
)

ONE_JOB = Board(
    "htco-job",
    "Job",
    [
        variable("schedd", scoped("htco_job_info{}")),
        variable("job_id", scoped('htco_job_info{schedd="$schedd"}')),
    ],
    [
        [
            figure(
                "Running for",
                "Since the start of its current run.",
                "dtdurations",
                f"time() - max(htco_job_start_timestamp_seconds{JOB})",
            ),
            figure(
                "Siblings took",
                "The median run time of its finished siblings.",
                "dtdurations",
                f"max(htco_job_usual_run_seconds{JOB})",
            ),
            figure(
                "Age of the figures",
                "Without the probe, 20 minutes is normal.",
                "dtdurations",
                f"time() - max(htco_job_sample_timestamp_seconds{JOB})",
            ),
        ],
        [
            listing(
                "Job",
                "Whose it is and where it is. `htco diagnose JOB` gives evidence and advice.",
                "short",
                f"max by (user, sweep, item, batch, host) (htco_job_request_cpus{JOB}"
                f" * {SAME_JOB} group_right () htco_job_info{JOB})",
                value="cores requested",
            ),
            graph(
                "Verdict",
                "What limited the job, or why it was held.",
                "short",
                {
                    "{{verdict}}": f"htco_job_verdict{JOB}",
                    "held: {{cause}}": f"htco_job_held{JOB}",
                },
                stacked=True,
            ),
        ],
        [
            graph(
                "CPU",
                "Cores in use between the last two samples, against the request.",
                "short",
                {
                    "used": f"htco_job_cpu_cores{JOB}",
                    "requested": f"htco_job_request_cpus{JOB}",
                },
            ),
            graph(
                "Memory",
                "Against the request. Job ads give only the peak.",
                "bytes",
                {
                    "used": f"htco_job_memory_bytes{JOB}",
                    "peak": f"htco_job_peak_memory_bytes{JOB}",
                    "requested": f"htco_job_request_memory_bytes{JOB}",
                },
            ),
            graph("Swap", "Needs the probe.", "bytes", {"swap": f"htco_job_swap_bytes{JOB}"}),
        ],
        [
            # The probe reports in batches; a shorter window would show a spike for each.
            graph(
                "IO",
                "Bytes read and written, averaged over ten minutes or more. Needs the probe.",
                "Bps",
                {
                    "read": rate(f"htco_job_read_bytes_total{JOB}"),
                    "written": rate(f"htco_job_write_bytes_total{JOB}"),
                },
            ).interval("10m"),
            graph(
                "GPU",
                "GPUs' worth of work, against the request.",
                "short",
                {
                    "busy": f"htco_job_gpus_busy{JOB}",
                    "mean of the run": f"htco_job_lifetime_gpus_busy{JOB}",
                    "requested": f"htco_job_request_gpus{JOB}",
                },
            ),
            graph(
                "GPU memory",
                "Needs the probe or the site's GPU monitor.",
                "bytes",
                {"used": f"htco_job_gpu_memory_bytes{JOB}"},
            ),
        ],
    ],
)

TROUBLE = Board(
    "htco-trouble",
    "Held and slow jobs",
    [USERS],
    [
        [
            listing(
                "Stuck sweeps",
                "Sweeps that are not moving, or have jobs that cannot start. `htco status NAME` says what "
                "would help. Click a sweep to open it.",
                "short",
                f"max by (user, sweep, why) (htco_sweep_stuck{USER})",
                value="stuck",
                link=("htco-sweep", "user", "sweep"),
            ),
        ],
        [
            graph(
                "Held jobs",
                "By cause.",
                "short",
                {"{{cause}}": f"sum by (cause) (htco_held_jobs{USER})"},
                stacked=True,
            ),
            graph(
                "Jobs with a bad verdict",
                "Running jobs that are neither healthy nor too young to judge.",
                "short",
                {"{{verdict}}": f"sum by (verdict) (htco_running_jobs{troubled(USER)})"},
                stacked=True,
            ),
        ],
        [
            listing(
                "Held",
                "Click a job to open it. `htco diagnose JOB` gives HTCondor's reason.",
                "short",
                f"max by (schedd, job_id, user, sweep, cause) (htco_job_held{USER})",
                value="held",
                link=TO_JOB,
            ),
            listing(
                "Slow against their siblings",
                "Click a job to open it.",
                "dtdurations",
                running_seconds(f"htco_job_slow{USER}", "schedd, job_id, user, sweep"),
                value="running for",
                link=TO_JOB,
            ),
        ],
        [
            listing(
                "Bad verdicts",
                "Stalled, swapping, low on CPU and the like. Click a job to open it.",
                "dtdurations",
                running_seconds(f"htco_job_verdict{troubled(USER)}", "schedd, job_id, user, sweep, verdict"),
                value="running for",
                link=TO_JOB,
            ),
            listing(
                "Longest waits",
                "The job that has been idle longest, for each user and sweep.",
                "dtdurations",
                f"time() - min by (user, sweep) (htco_oldest_idle_timestamp_seconds{USER})",
                value="waiting for",
                link=("htco-sweep", "user"),
            ),
        ],
    ],
)

SERVICE = Board(
    "htco-service",
    "Service",
    [],
    [
        [
            figure(
                "Schedds unreachable",
                "Schedds whose last poll failed.",
                "short",
                "sum(1 - htco_schedd_up{})",
                bad_from=1,
            ),
            figure(
                "Since the last good poll",
                "Of the schedd that has gone longest without one.",
                "dtdurations",
                "time() - min(htco_last_poll_timestamp_seconds{})",
                bad_from=300,
            ),
            figure(
                "Jobs left out",
                "Running and held jobs beyond `metrics_job_limit`, with no series of their own.",
                "short",
                "sum(htco_jobs_left_out{})",
            ),
        ],
        [
            graph(
                "Cap",
                "The account's jobs in the queue, against the cap.",
                "short",
                {
                    "used on {{schedd}}": "htco_cap_used_jobs{}",
                    "cap on {{schedd}}": "htco_cap_jobs{}",
                },
            ),
            graph(
                "Transitions, a minute",
                "By the state entered.",
                "short",
                per_minute("htco_transitions_total{}", "state"),
                stacked=True,
            ),
        ],
        [
            graph(
                "Task duration",
                "The 90th percentile, polls included.",
                "s",
                {"{{task}}": quantile(0.9, "htco_task_seconds_bucket{}", "task, le")},
            ),
            graph(
                "Task errors, a minute",
                "The service's log has the details.",
                "short",
                per_minute("htco_task_errors_total{}", "task"),
            ),
        ],
        [
            listing(
                "Services",
                "Each htco that is scraped, and how long its last scrape took.",
                "s",
                "max by (instance, version) (scrape_duration_seconds{}"
                " * on (job, instance) group_left (version) htco_build_info{})",
                value="scrape",
            ),
        ],
    ],
)

BOARDS = [GROUP, SWEEPS, ONE_JOB, TROUBLE, SERVICE]
