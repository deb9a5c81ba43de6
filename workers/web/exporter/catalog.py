"""Every metric, with its labels and meaning. A test holds docs/metrics.md to it."""

from typing import NamedTuple

from orchestrator.core.usage.figures import COUNTERS, FIGURES, RATES


class Metric(NamedTuple):
    kind: str
    labels: tuple[str, ...]
    help: str


def _metrics(labels: str, helps: dict[str, str], kind: str = "gauge") -> dict[str, Metric]:
    """Each key is a name, followed by the labels that it has beyond the shared ones."""
    metrics = {}
    for key, help in helps.items():
        name, *more = key.split()
        metrics[name] = Metric("counter" if name.endswith("_total") else kind, (*labels.split(), *more), help)
    return metrics


SERVICE = _metrics(
    "",
    {
        "htco_build_info version": "Always 1.",
        "htco_service_info service watching": "Always 1. It tells this service from another on its port.",
        "htco_up_to_date service": "1 if a schedd was polled lately. Otherwise alerts stay as they were.",
        "htco_poll_interval_seconds": "The poll_seconds setting.",
        "htco_schedd_up schedd": "1 if the last poll of the schedd succeeded, else 0.",
        "htco_last_poll_timestamp_seconds schedd": "When the last good poll was made.",
        "htco_cap_jobs schedd": "The cap in force: the setting, or the schedd's limit if that is lower.",
        "htco_cap_used_jobs schedd": "The account's jobs in the queue, hand-submitted ones included.",
        "htco_jobs_left_out": "Running and held jobs that have no series of their own.",
        "htco_task_errors_total task": "Tasks that failed, polls among them.",
    },
) | _metrics("task", {"htco_task_seconds": "How long tasks took, polls among them."}, "histogram")

SWEEPS = _metrics(
    "user sweep",
    {
        "htco_sweep_state state": "1 for the state that the sweep is in, 0 for the others.",
        "htco_sweep_stuck why": "1 while the sweep is not moving, or has jobs that cannot start.",
        "htco_items state": "The sweep's items.",
        "htco_stale_items": "Done items that were stale at the service's last look.",
        "htco_unchecked_items": "Done items with a dependency that could not be reached at that look.",
        "htco_avoided_host host": "1 while the sweep avoids a host where its jobs fail.",
        "htco_credential_expiry_timestamp_seconds": "When an unfinished sweep's credential expires.",
        "htco_jobs schedd state": "Jobs in the queue that are idle, running or held.",
        "htco_held_jobs schedd cause": "Held jobs.",
        "htco_running_jobs schedd verdict": "Running jobs, by their current verdict.",
        "htco_slow_jobs schedd": "Running jobs far beyond the run time of their finished siblings.",
        "htco_oldest_idle_timestamp_seconds schedd": "Since when the job that has waited longest is idle.",
        "htco_cpu_efficiency_ratio": "CPU time used against requested, over finished jobs.",
        "htco_memory_efficiency_ratio": "Peak memory against requested, over finished jobs.",
        "htco_requested_cores": "Cores that running jobs have requested.",
        "htco_used_cores": "Cores that running jobs use.",
        "htco_unused_cores": "Cores that measured jobs have requested and do not use.",
        "htco_requested_memory_bytes": "Memory that running jobs have requested.",
        "htco_used_memory_bytes": "Memory that running jobs use or, without the probe, their peaks.",
        "htco_unused_memory_bytes": "Memory that measured jobs have requested and do not use.",
        "htco_requested_gpus": "GPUs that running jobs have requested.",
        "htco_used_gpus": "GPUs that running jobs keep busy.",
        "htco_unused_gpus": "GPUs that measured jobs have requested and do not keep busy.",
        "htco_read_bytes_per_second": "What running jobs read. Needs the probe.",
        "htco_write_bytes_per_second": "What running jobs write. Needs the probe.",
        "htco_transitions_total state": "Changes of a job's state, by the state entered.",
        "htco_outcomes_total outcome": "Jobs that ended.",
        "htco_evictions_total": "Evictions.",
        "htco_retries_total cause": "Retries that htco decided on.",
        "htco_resubmissions_total": "Jobs submitted in place of an earlier one.",
    },
) | _metrics(
    "user sweep",
    {
        "htco_wait_seconds": "How long jobs waited before they started.",
        "htco_run_seconds": "How long jobs ran.",
    },
    "histogram",
)

USERS = _metrics(
    "user",
    {
        "htco_user_cap_jobs schedd": "The cap on the user's queued jobs: their own service's, or else ours.",
        "htco_oldest_hold_timestamp_seconds cause schedd job_id reason": (
            "Since when the user's longest hold of that cause has lasted, with HTCondor's reason."
        ),
        "htco_requested_core_seconds_total": "Requested cores times run time, evicted runs included.",
        "htco_used_core_seconds_total": "CPU time.",
        "htco_requested_gpu_seconds_total": "Requested GPUs times run time.",
        "htco_used_gpu_seconds_total": "Busy GPUs times run time, where the site monitors GPUs.",
        "htco_requested_memory_byte_seconds_total": "Requested memory times run time.",
        "htco_used_memory_byte_seconds_total": "Peak memory times run time.",
        "htco_user_fair_share_ratio group": "The user's share of the group's slots, by their priority.",
        "htco_user_priority group": "The user's effective priority. Lower is better.",
    },
)

GROUP = _metrics(
    "",
    {
        "htco_group_folder_up": "1 if group_folder could last be read, else 0.",
        "htco_feed_silent user": "1 while a service of the member has work and writes no feed, else 0.",
        "htco_feeds_refused user": "The member's feeds that are broken, too large or too new.",
        "htco_history_up schedd": "1 if the schedd's history could last be read, else 0.",
        "htco_history_complete_since_timestamp_seconds schedd": "Jobs that ended before then may be missing.",
        "htco_batch_latest_jobs user sweep batch outcome": (
            "How the last hour's latest 20 jobs of a batch ended, if any of them failed."
        ),
        "htco_batch_ended_jobs user sweep batch outcome": (
            "How the items or jobs of a sweep or batch ended, for a day after it has ended with failures."
        ),
        "htco_batch_state user batch kind state": "1 for the state of a DAG, factory or named batch.",
        "htco_batch_jobs user batch kind state": "Its jobs, or a DAG's nodes. Those to come are pending.",
        "htco_batch_stopped user batch kind reason": "1 if a DAG or factory has stopped with work left.",
        "htco_unmatchable_job user schedd job_id": "1 for a watched job that no machine would take.",
        "htco_bad_host_failures host": "Failures in a row, of jobs whose siblings do well elsewhere.",
        "htco_host_jobs host": "Jobs that ended on the host in the last day.",
        "htco_host_failures host": "Those that failed.",
        "htco_host_evictions host": "Evictions from the host in the last day.",
        "htco_group_quota_cores group": "The accounting group's quota, with its subgroups.",
        "htco_group_used_cores group": "What the accounting group has of the pool.",
        "htco_group_requested_cores group": "What its running and idle jobs ask for.",
    },
)

JOBS = _metrics(
    "schedd job_id",
    {
        "htco_job_info user sweep item batch host": "Always 1. Only a watched job has a batch name.",
        "htco_job_held user sweep cause": "1 while the job is held.",
        "htco_job_verdict user sweep verdict": "1 for the running job's current verdict.",
        "htco_job_slow user sweep": "1 while the job is far beyond the run time of its finished siblings.",
        "htco_job_start_timestamp_seconds": "When its current run started.",
        "htco_job_usual_run_seconds": "The median run time of its finished siblings.",
        "htco_job_sample_timestamp_seconds source": "When its figures were measured.",
        "htco_job_request_cpus": "Cores requested.",
        "htco_job_request_gpus": "GPUs requested.",
        "htco_job_request_memory_bytes": "Memory requested or, where the request follows the usage, granted.",
    },
)

_HELP_OF_FIGURE = {figure.name: figure.help for figure in FIGURES if figure.help} | {
    RATES["read_bytes"]: "What it read lately. Truer than a rate of its counter, which moves in steps.",
    RATES["write_bytes"]: "What it wrote lately.",
}
METRIC_OF_FIGURE = {
    name: f"htco_job_{name}{'_total' if name in COUNTERS else ''}" for name in _HELP_OF_FIGURE
}
USAGE = _metrics("schedd job_id", {METRIC_OF_FIGURE[name]: help for name, help in _HELP_OF_FIGURE.items()})

CATALOG = SERVICE | SWEEPS | USERS | GROUP | JOBS | USAGE
