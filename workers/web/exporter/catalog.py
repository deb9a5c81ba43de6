"""Every metric, with its labels and meaning. A test holds docs/metrics.md to it."""

from typing import NamedTuple

from orchestrator.core.usage.figures import FIGURES, Kind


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
        "htco_avoided_host host": "1 while the sweep avoids a host where its jobs fail.",
        "htco_credential_expiry_timestamp_seconds": "When an unfinished sweep's credential expires.",
        "htco_jobs schedd state": "Jobs in the queue that are idle, running or held.",
        "htco_held_jobs schedd cause": "Held jobs.",
        "htco_running_jobs schedd verdict": "Running jobs, by their current verdict.",
        "htco_slow_jobs schedd": "Running jobs far beyond the run time of their finished siblings.",
        "htco_oldest_idle_timestamp_seconds schedd": "Since when the job that has waited longest is idle.",
        "htco_cpu_efficiency_ratio": "CPU time used against requested, over finished jobs.",
        "htco_memory_efficiency_ratio": "Peak memory against requested, over finished jobs.",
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

METRIC_OF_FIGURE = {
    figure.name: f"htco_job_{figure.name}{'_total' if figure.kind is Kind.COUNTER else ''}"
    for figure in FIGURES
    if figure.help
}
USAGE = _metrics(
    "schedd job_id", {METRIC_OF_FIGURE[figure.name]: figure.help for figure in FIGURES if figure.help}
)

CATALOG = SERVICE | SWEEPS | JOBS | USAGE
