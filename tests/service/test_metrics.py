import re
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.condor import usage
from orchestrator.core.lifecycle.states import Cause, JobState, SweepState
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.figures import RATES
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.probe import notes
from orchestrator.store import counters
from orchestrator.store.database import Store
from orchestrator.store.tables import AvoidedHost, UsageGroup
from tests.service.metrics_data import add_jobs, add_schedd, add_sweep
from workers.web.exporter.catalog import CATALOG
from workers.web.exporter.jobs import METRIC_OF_FIGURE
from workers.web.http import create_app

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def store(home, empty_store):
    home.prepare()
    with empty_store.write() as session:
        add_schedd(session, home, cap=500, used=3)
    return empty_store


@pytest.fixture
def get(home, store):
    return lambda path, **settings: create_app(home, Settings(**settings), store).test_client().get(path)


@pytest.fixture
def scrape(get):
    """scrape()(name, label, ...) maps the values of those labels to each series' value."""

    def scrape(**settings):
        families = text_string_to_metric_families(get("/metrics", **settings).text)
        samples = [sample for family in families for sample in family.samples]
        return lambda name, *labels: {
            " ".join(sample.labels[label] for label in labels): sample.value
            for sample in samples
            if sample.name == name
        }

    return scrape


def test_the_reference_lists_exactly_the_metrics_that_exist(get):
    reference = (CHECKOUT / "docs/metrics.md").read_text().replace("\n  ", " ")
    documented = {}
    described = re.findall(r"(?m)^- `(htco_\w+)(.*?)`(?: \((\w+)\))?: (.*)$", reference)
    others = " ".join(re.findall(r"(?ms)^Also: (.*?)\.$", reference))
    listed = [(*one, CATALOG[one[0]][2]) for one in re.findall(r"`(htco_\w+)(.*?)`(?: \((\w+)\))?", others)]
    for name, labels, kind, help in described + listed:
        kind = kind or ("counter" if name.endswith("_total") else "gauge")
        documented[name] = kind, tuple(re.findall(r"\w+", labels)), help
    assert documented == CATALOG
    assert set(re.findall(r"# TYPE (\w+)", get("/metrics").text)) == set(CATALOG)
    assert not {"job", "instance", "cluster", "owner"} & {
        label for m in CATALOG.values() for label in m.labels
    }


@pytest.mark.parametrize(
    "pattern", ["deploy/prometheus/*.yml", "tests/pool/alerts.test.yml", "grafana/*/*.json"]
)
def test_rules_and_dashboards_name_only_metrics_that_exist(pattern):
    names = {name for path in CHECKOUT.glob(pattern) for name in re.findall(r"htco_\w+", path.read_text())}
    assert names
    assert {name.removesuffix("_bucket") for name in names} <= set(CATALOG)


def test_every_figure_is_one_that_a_source_reports():
    from_ads = {name for _, name, _ in usage.AD_FIGURES} | {"cpu_cores"}
    transfers = {"transfer_in_bytes", "transfer_out_bytes", "transfer_seconds"}
    probe = "".join(path.read_text() for path in Path(notes.__file__).parent.glob("*.py"))
    by_name = re.findall(r'\.(?:counters|levels)\["(\w+)"\]', probe)
    assert set(METRIC_OF_FIGURE) <= {*notes.FIGURES, *by_name, *from_ads, *transfers, *RATES.values()}


def test_what_is_not_known_is_left_out(store, scrape):
    with store.write() as session:
        add_jobs(session, 1, cluster=7, figures={"cpu_user_seconds": 12})
        add_jobs(session, 1, cluster=8)
    values = scrape()
    assert values("htco_job_cpu_user_seconds_total", "job_id") == {"7.0": 12}
    assert values("htco_job_request_memory_bytes", "job_id") == {"7.0": 2**31, "8.0": 2**31}
    assert values("htco_job_verdict", "job_id", "verdict") == {"7.0 healthy": 1, "8.0 not_enough_data": 1}
    assert list(values("htco_job_sample_timestamp_seconds", "job_id")) == ["7.0"]
    assert values("htco_job_read_bytes_total") == values("htco_job_request_gpus") == {}


def test_troubled_jobs_come_first_and_take_turns_while_counts_stay_whole(store, scrape):
    with store.write() as session:
        add_jobs(session, 20, cluster=1, figures={})
        add_jobs(session, 20, cluster=2, state=JobState.HELD, cause=Cause.MEMORY)
        add_jobs(session, 1, cluster=3, user="bob", verdict=Verdict.STALLED, figures={})
        add_jobs(
            session, 1, cluster=4, user="eve", batch_name="b", started_at=time.time() - 86400, figures={}
        )
        session.add(UsageGroup(key="eve batch b", user="eve", updated_at=0, usual_seconds=60))
        add_jobs(session, 5, cluster=5, state=JobState.IDLE, changed_at=1000)
    values = scrape(metrics_job_limit=4)
    assert set(values("htco_job_info", "job_id")) == {"2.0", "2.1", "3.0", "4.0"}
    assert values("htco_jobs_left_out") == {"": 38}
    assert values("htco_held_jobs", "user", "cause") == {"ada memory": 20}
    assert values("htco_slow_jobs", "user") == {"ada": 0, "bob": 0, "eve": 1}
    assert values("htco_job_slow", "job_id") == {"4.0": 1}
    assert values("htco_oldest_idle_timestamp_seconds", "user") == {"ada": 1000}
    jobs = values("htco_jobs", "user", "state")
    assert [jobs[key] for key in ("ada idle", "ada running", "ada held", "bob held")] == [5, 20, 20, 0]


def test_a_members_text_stays_one_short_label(home, store, scrape):
    name = 'a"} 1\nhtco_schedd_up{schedd="\\é' + "x" * 5000
    with store.write() as session:
        add_schedd(session, home, name[:50])
        add_jobs(session, 1, batch_name=name, schedd=name[:50])
    values = scrape()
    assert values("htco_job_info", "batch") == {name[:100]: 1}
    assert values("htco_job_request_cpus", "schedd") == {name[:50]: 1}
    assert values("htco_schedd_up", "schedd") == {"ap1": 1, name[:50]: 1}


def test_counters_come_from_sql_and_start_at_zero(store, scrape):
    with store.write() as session:
        add_sweep(session, "scan")
        for seconds in (0.5, 1, 20, 10**6):
            counters.observe(session, "htco_run_seconds", seconds, "scan", user="ada")
        counters.observe(session, "htco_task_seconds", 0.2, task="poll")
        counters.count(session, "htco_retries_total", "scan", 3, user="ada", cause="memory")
    values = scrape()
    buckets = values("htco_run_seconds_bucket", "le")
    assert [buckets[bound] for bound in ("1.0", "10.0", "30.0", "259200.0", "+Inf")] == [2, 2, 3, 3, 4]
    assert (values("htco_run_seconds_count"), values("htco_run_seconds_sum")) == ({"": 4}, {"": 1_000_021.5})
    assert values("htco_retries_total", "cause").items() >= {"memory": 3, "disk": 0}.items()
    assert values("htco_evictions_total", "user", "sweep") == {"ada scan": 0}
    assert values("htco_task_errors_total", "task") == {"poll": 0}


def test_only_current_sweeps_and_exclusions_are_shown(store, scrape):
    now = time.time()
    with store.write() as session:
        add_sweep(session, "loading", state=SweepState.LOADING)
        add_sweep(session, "recent", state=SweepState.DONE, finished_at=now - 86400, credential_expires_at=5)
        old = add_sweep(session, "old", state=SweepState.DONE, finished_at=now - 8 * 86400)
        halted = add_sweep(session, "halted", state=SweepState.HALTED, credential_expires_at=9)
        for sweep in (old, halted):
            counters.count(session, "htco_evictions_total", sweep.name, user="ada")
            sums = {"cpu_seconds": 30, "requested_cpu_seconds": 120}
            session.add(UsageGroup(key=sweep.name, sweep_id=sweep.id, user="ada", updated_at=0, **sums))
            for host, until in (("bad", now + 3600), ("forgiven", now - 1)):
                session.add(AvoidedHost(sweep_id=sweep.id, host=host, until=until, reason=""))
    values = scrape()
    states = values("htco_sweep_state", "sweep", "state")
    assert {state for state, value in states.items() if value} == {"recent done", "halted halted"}
    assert values("htco_evictions_total", "sweep") == {"halted": 1}
    assert values("htco_avoided_host", "sweep", "host") == {"halted bad": 1}
    assert values("htco_credential_expiry_timestamp_seconds", "sweep") == {"halted": 9}
    assert values("htco_cpu_efficiency_ratio", "sweep") == {"halted": 0.25}
    assert values("htco_memory_efficiency_ratio") == {}


def test_health_names_each_schedd_that_is_not_polled(home, store, get, scrape):
    assert (get("/healthz").status_code, get("/healthz").json) == (
        200,
        {"ok": True, "schedds": {"ap1": "ok"}},
    )
    with store.write() as session:
        add_schedd(session, home, "down", error="no answer", polled_at=None)
        add_schedd(session, home, "dropped", polled_at=None, cap=500)
        add_schedd(session, home, "stale", polled_at=time.time() - 3600)
    assert get("/healthz").status_code == 503
    assert get("/healthz").json["schedds"] == {"ap1": "ok", "down": "unreachable", "stale": "not_polled"}
    assert scrape()("htco_schedd_up", "schedd") == {"ap1": 1, "down": 0, "stale": 1}
    assert scrape()("htco_cap_jobs", "schedd") == {"ap1": 500}


@pytest.mark.parametrize("path", ["/metrics", "/healthz"])
def test_an_unreadable_database_fails_the_request(home, path):
    app = create_app(home, Settings(), Store.open(home, Settings()))
    (home.path / "state.db").write_text("not a database" * 100)
    assert app.test_client().get(path).status_code == 503
