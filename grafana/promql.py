"""Pieces of PromQL that several panels use."""

SAME_JOB = "on (job, instance, schedd, job_id)"


def where(selector: str, matcher: str) -> str:
    return f"{selector[:-1]},{matcher}}}"


def troubled(selector: str) -> str:
    return where(selector, 'verdict!~"healthy|not_enough_data"')


def rate(series: str) -> str:
    return f"rate({series}[$__rate_interval])"


def last(series: str) -> str:
    """Its last value in the dashboard's time range, so that a job that has ended still shows."""
    return f"last_over_time({series}[$__range])"


def gained(counter: str) -> str:
    """increase() misses the step with which a series appears, which is all there is of a crash loop."""
    before = f"last_over_time({counter}[1d] offset $__range)"
    return f"clamp_min({last(counter)} - ({before} or 0 * {last(counter)}), 0)"


def hours(counter: str) -> str:
    return f"sum by (user) (increase({counter}[$__range])) / 3600"


def per_minute(series: str, label: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"60 * sum by ({label}) ({rate(series)})"}


def quantile(share: float, buckets: str, labels: str = "le") -> str:
    return f"histogram_quantile({share}, sum by ({labels}) ({rate(buckets)}))"


def quantiles(buckets: str) -> dict[str, str]:
    return {"median": quantile(0.5, buckets), "90th percentile": quantile(0.9, buckets)}


def running_seconds(jobs: str, labels: str) -> str:
    seconds = "time() - htco_job_start_timestamp_seconds{}"
    return f"max by ({labels}) ({jobs} * {SAME_JOB} group_left () ({seconds}))"
