"""What each dashboard shows: group → sweep → job, and beside them use, trouble, hosts and the service."""

from grafana.parts import Board, Panel, figure, graph, listing, scoped, variable
from grafana.promql import (
    SAME_JOB,
    gained,
    hours,
    last,
    per_minute,
    quantile,
    quantiles,
    rate,
    running_seconds,
    troubled,
    where,
)

USER = '{user=~"$user"}'
SWEEP = '{user=~"$user",sweep=~"$sweep"}'
JOB = '{schedd="$schedd",job_id="$job_id"}'
TO_JOB = ("htco-job", "schedd", "job_id")
TO_SWEEP = ("htco-sweep", "user", "sweep")
USERS = variable("user", scoped("htco_jobs{}"), all_value=".*")


def job_counts(selector: str) -> list[Panel]:
    def jobs(state: str) -> str:
        return "sum(htco_jobs" + where(selector, f'state="{state}"') + ")"

    def ended(outcome: str) -> str:
        return "sum(" + gained("htco_outcomes_total" + where(selector, f'outcome="{outcome}"')) + ")"

    period = "in this time range. If Prometheus is newer than that, since the service began to count."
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
        figure("Done", f"Jobs that have succeeded {period}", "short", ended("done")),
        figure("Failed", f"Jobs that have failed {period}", "short", ended("failed"), bad_from=1),
    ]


def resource_row(title: str, resource: str, unit: str) -> list[Panel]:
    def by_sweep(kind: str, description: str) -> Panel:
        lines = {"{{user}} {{sweep}}": f"htco_{kind}_{resource}{USER}"}
        return graph(f"{title} {kind}", description, unit, lines, stacked=True)

    return [
        by_sweep("requested", "By running jobs, for each user and sweep."),
        by_sweep("used", "By running jobs that have been measured."),
        by_sweep("unused", "What measured jobs have requested and leave idle."),
    ]


def hours_of(title: str, description: str, expression: str) -> Panel:
    description = f"{description}, in this time range. `htco usage` goes further back."
    return listing(title, description, "short", expression, value="hours", link=("htco-sweep", "user"))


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
        [
            listing(
                "Against the cap",
                "Each user's queued jobs, as a share of their cap.",
                "percentunit",
                f"sum by (user, schedd) (htco_jobs{USER}) / max by (user, schedd) (htco_user_cap_jobs{USER})",
                value="of the cap",
            ),
            graph(
                "Quota",
                "The accounting groups' cores, where the pool has quotas.",
                "short",
                {
                    "{{group}} " + kind: f"htco_group_{kind}_cores{{}}"
                    for kind in ("used", "requested", "quota")
                },
            ),
            graph(
                "Fair share",
                "The share of the group's slots that the negotiator gives each user.",
                "percentunit",
                {"{{user}} {{group}}": f"htco_user_fair_share_ratio{USER}"},
            ),
        ],
    ],
)

USE = Board(
    "htco-use",
    "Use and waste",
    [USERS],
    [
        [
            hours_of("Core hours", "As requested", hours(f"htco_requested_core_seconds_total{USER}")),
            hours_of("Core hours used", "CPU time", hours(f"htco_used_core_seconds_total{USER}")),
            hours_of("GPU hours", "As requested", hours(f"htco_requested_gpu_seconds_total{USER}")),
            hours_of(
                "GB hours",
                "As requested",
                hours(f"htco_requested_memory_byte_seconds_total{USER}") + " / 2^30",
            ),
        ],
        resource_row("Cores", "cores", "short"),
        resource_row("Memory", "memory_bytes", "bytes"),
        resource_row("GPUs", "gpus", "short"),
        [
            graph(
                title,
                "By running jobs. Needs the probe.",
                "Bps",
                {"{{user}} {{sweep}}": f"htco_{kind}_bytes_per_second{USER}"},
                stacked=True,
            )
            for title, kind in (("Reading", "read"), ("Writing", "write"))
        ],
    ],
)

HOSTS = Board(
    "htco-hosts",
    "Hosts",
    [],
    [
        [
            listing(
                "Bad hosts",
                "They fail jobs whose siblings do well elsewhere.",
                "short",
                "max by (host) (htco_bad_host_failures{})",
                value="failures in a row",
            ),
            listing(
                "Running jobs by host",
                "Of the jobs within the series limit. `htco hosts` also compares their speed.",
                "short",
                f"count by (host) (htco_job_info{{}} and {SAME_JOB} htco_job_verdict{{}})",
                value="jobs",
            ),
        ],
        [
            listing(
                "Failures",
                "The share of the last day's jobs that failed, on the 100 most troubled hosts.",
                "percentunit",
                "sum by (host) (htco_host_failures{}) / sum by (host) (htco_host_jobs{} > 0)",
                value="failed",
            ),
            listing(
                "Evictions",
                "In the last day, on the same hosts.",
                "short",
                "sum by (host) (htco_host_evictions{})",
                value="evictions",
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
        [
            listing(
                "Earlier jobs",
                "They ran in this time range, and no longer do. Click a job to open it.",
                "bytes",
                "max by (schedd, job_id, user, sweep, item, batch, host) ("
                f"{last(f'htco_job_info{SWEEP}')} * {SAME_JOB} group_left () "
                f"{last('htco_job_peak_memory_bytes{}')} unless {SAME_JOB} htco_job_verdict{{}})",
                value="peak memory",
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
                "Ran for",
                "Its latest run, until now or until the last scrape that saw it.",
                "dtdurations",
                f"last_over_time((time() - max(htco_job_start_timestamp_seconds{JOB}))[$__range:])",
            ),
            figure(
                "Siblings took",
                "The median run time of its finished siblings.",
                "dtdurations",
                f"max({last(f'htco_job_usual_run_seconds{JOB}')})",
            ),
            figure(
                "Age of the figures",
                "Without the probe, 20 minutes is normal.",
                "dtdurations",
                f"time() - max({last(f'htco_job_sample_timestamp_seconds{JOB}')})",
            ),
            *(
                figure(title, "As last measured.", "bytes", f"max({last(name + JOB)})")
                for title, name in (
                    ("Peak memory", "htco_job_peak_memory_bytes"),
                    ("Read", "htco_job_read_bytes_total"),
                    ("Written", "htco_job_write_bytes_total"),
                )
            ),
        ],
        [
            listing(
                "Job",
                "Whose it is and where it is. `htco diagnose JOB` gives evidence and advice.",
                "short",
                f"max by (user, sweep, item, batch, host) ({last(f'htco_job_request_cpus{JOB}')}"
                f" * {SAME_JOB} group_right () {last(f'htco_job_info{JOB}')})",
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
            graph(
                "IO",
                "Bytes read and written between the probe's last two reports. Needs the probe.",
                "Bps",
                {
                    "read": f"htco_job_read_bytes_per_second{JOB}",
                    "written": f"htco_job_write_bytes_per_second{JOB}",
                },
            ),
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
                link=TO_SWEEP,
            ),
            listing(
                "Halted sweeps",
                "Too many of their jobs failed. Their owner's `htco failures NAME` says how.",
                "short",
                "max by (user, sweep) (htco_sweep_state" + where(USER, 'state="halted"') + " == 1)",
                value="halted",
                link=TO_SWEEP,
            ),
            listing(
                "Silent members",
                "1 while a member's service has work and writes no feed.",
                "short",
                f"max by (user) (htco_feed_silent{USER})",
                value="silent",
            ),
        ],
        [
            listing(
                "Failing batches",
                "Failures among a batch's latest 20 jobs of the last hour, hand-submitted ones too.",
                "short",
                "max by (user, sweep, batch) (htco_batch_latest_jobs" + where(USER, 'outcome="failed"') + ")",
                value="failed",
            ),
            listing(
                "Credentials",
                "Of unfinished sweeps. Below zero, it has expired.",
                "s",
                f"min by (user, sweep) (htco_credential_expiry_timestamp_seconds{USER}) - time()",
                value="left",
                link=TO_SWEEP,
            ),
        ],
        [
            listing(
                "Oldest holds",
                "For each user and cause, with HTCondor's reason. Click a job to open it.",
                "dtdurations",
                "time() - min by (schedd, job_id, user, cause, reason) "
                f"(htco_oldest_hold_timestamp_seconds{USER})",
                value="held for",
                link=TO_JOB,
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

BOARDS = [GROUP, USE, SWEEPS, ONE_JOB, TROUBLE, HOSTS, SERVICE]
