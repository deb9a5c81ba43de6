"""The status page's answers, over states that the real tasks reach against the fake schedd."""

import re
import time
from functools import partial
from html import unescape
from itertools import count

import pytest
from sqlalchemy import event

from benchmarks import page_load
from orchestrator.core.lifecycle.states import ItemState, JobState, NextStep
from orchestrator.core.polling.evidence import Exit, Hold
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import Choice
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.files import choosing
from orchestrator.host import access
from orchestrator.store.status import failure_groups, trend
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Item
from tests.service.metrics_data import add_jobs
from tests.service.rig import SCHEDD, Rig
from workers.web.http import create_app
from workers.web.page import sweep as sweep_page
from workers.web.page import user

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def browser(rig):
    client = create_app(rig.home, rig.settings, rig.store).test_client()
    client.get("/", query_string={"token": access.token(rig.home, "page")})
    return client


def text(response):
    """What a person reads."""
    body = response.text.partition("<main>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def listed(response):
    return [int(index) for index in re.findall(r'<td><a href="/jobs/\w+:(\d+)"', response.text)]


def turn(client, response, label):
    return client.get(unescape(re.search(rf'href="([^"]+)">{label}<', response.text)[1]))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Of 120 items, 0 to 9 are done, 10 and 11 have failed, 12 is held, and the rest run or wait."""
    rig = Rig(tmp_path_factory.mktemp("page"), cap=20, watch_users=("bea",), poll_seconds=600)
    rig.clock.now -= 300
    rig.add("s", 120, {"output": "out.$(n)", "error": "err.$(n)"}, retries=0)
    rig.schedd.submit_by_hand(3, owner="bea")
    with rig.store.write() as session:
        session.get_one(Item, (1, 10)).row = Row(params={"n": "10", MARKUP: MARKUP + "\u202e", "p": "100%_é"})
    rig.tick(2)
    started = rig.start_all("node7")
    rig.tick(seconds=60)
    for index, job_id in enumerate(started[:12]):
        rig.schedd.finish(job_id, Exit(0 if index < 10 else 3))
    rig.schedd.hold(started[12], Hold(1, 0, MARKUP))
    rig.tick(2, seconds=30)
    (rig.folder / "out.10").write_text("early\n" + "line\n" * 200 + MARKUP)
    (rig.folder / "err.10").write_bytes(b"\xff\x1b[31m" + MARKUP.encode())
    return rig


@pytest.fixture(scope="module")
def client(busy):
    return browser(busy)


@pytest.mark.parametrize(
    "path", ["/", "/sweeps/s", "/jobs/s:1", "/users/bea", "/sweeps/none", "/static/page.css"]
)
@pytest.mark.parametrize("given", ["", "wrong", "é"])
def test_nothing_shows_without_the_token(busy, path, given):
    stranger = create_app(busy.home, busy.settings, busy.store).test_client()
    answer = stranger.get(path, query_string={"token": given})
    assert answer.status_code == 401
    assert text(answer).startswith("This page needs its token")
    assert "Set-Cookie" not in answer.headers


def test_the_token_leaves_the_address_and_is_not_the_cookie(busy):
    token = access.token(busy.home, "page")
    client = create_app(busy.home, busy.settings, busy.store).test_client()
    answer = client.get("/sweeps/s", query_string={"state": "held", "token": token})
    assert answer.location == "/sweeps/s?state=held"
    assert "HttpOnly" in answer.headers["Set-Cookie"]
    assert token not in str(answer.headers) + client.get(answer.location).text
    assert access.token_path(busy.home, "page").stat().st_mode & 0o777 == 0o600
    assert client.post("/", data={"token": token + "\n"}).location == "/"
    assert (
        client.get(
            "/",
            base_url="http://localhost",
            environ_overrides={"PATH_INFO": "//x"},
            query_string={"token": token},
        ).location
        == "/x"
    )


def test_deleting_the_token_revokes_cookies_and_an_empty_one_admits_nobody(tmp_path):
    rig = Rig(tmp_path)
    client, path = browser(rig), access.token_path(rig.home, "page")
    assert client.get("/").status_code == 200
    path.unlink()
    assert client.get("/").status_code == 401
    assert client.get("/", headers={"Authorization": f"Bearer {path.read_text().strip()}"}).status_code == 200
    path.write_text("")
    assert client.get("/", headers={"Authorization": "Bearer "}).status_code == 503


def test_metrics_can_need_a_token_of_their_own(tmp_path):
    rig = Rig(tmp_path, metrics_need_token=True)
    rig.tick()
    client = create_app(rig.home, rig.settings, rig.store).test_client()
    of_metrics = {"Authorization": f"Bearer {(rig.home.path / 'metrics-token').read_text().strip()}"}
    of_page = {"Authorization": f"Bearer {access.token(rig.home, 'page')}"}
    assert [client.get("/metrics", headers=one).status_code for one in ({}, of_page, of_metrics)] == [
        401,
        401,
        200,
    ]
    assert client.get("/", headers=of_metrics).status_code == 401
    assert client.get("/healthz").status_code == 200


def test_the_overview_begins_with_what_needs_attention(client):
    attention, _, rest = text(client.get("/")).partition("Queue")
    assert "s 2 items failed" in attention
    assert "s 1 job held by a person" in attention
    assert "20 of a cap of 20 jobs" in rest
    assert re.search(r"10 done 2 failed 7 running 1 held 12 idle 88 pending 10% about \d+ min left", rest)
    assert "bea 0 3 0" in rest


def test_a_sweep_shows_its_past_and_its_failures(client):
    answer = client.get("/sweeps/s")
    assert "1 job held by a person" in text(answer)
    assert "2 items: exit code exit code 3 Item 10 n= 10" in text(answer)
    assert "htco retry s --cause exit_code" in text(answer)
    assert "median 60 s" in text(answer)
    for counts in ("running: 20\npending: 100<", "done: 10\nfailed: 2<"):
        assert counts in answer.text


@pytest.mark.parametrize(
    ("query", "indexes"),
    [
        ({"state": "failed"}, [10, 11]),
        ({"cause": "person"}, [12]),
        ({"state": "unknown"}, []),
        ({"q": "n=11"}, [11]),
        ({"q": "N=11.0"}, [11]),
        ({"q": "n>9 n < 12"}, [10, 11]),
        ({"q": "%_é"}, [10]),
        ({"q": "params"}, []),
        ({"q": "11", "state": "pending", "from": "117"}, [117, 118, 119]),
        ({"from": "9" * 30}, []),
    ],
)
def test_items_are_filtered(client, query, indexes):
    answer = client.get("/sweeps/s", query_string=query)
    assert (answer.status_code, listed(answer)) == (200, indexes)


def test_items_are_paged_both_ways(client, monkeypatch):
    monkeypatch.setattr(choosing, "_WINDOW_ITEMS", 30)
    second = turn(client, first := client.get("/sweeps/s?state=pending"), "Next")
    assert listed(first) + listed(second) == list(range(32, 120))
    assert '">Next<' not in second.text
    assert listed(turn(client, second, "Previous")) == listed(first)
    assert listed(turn(client, first, "Last")) == list(range(70, 120))


def test_a_search_that_runs_out_of_time_says_how_far_it_came(busy, monkeypatch):
    monkeypatch.setattr(choosing, "_WINDOW_ITEMS", 30)
    with busy.store.read() as session:
        sweep = sweeps.get(session, "s")
    wanted = Choice(states=[ItemState.FAILED])
    found = choosing.one_page(busy.store, sweep, wanted, range(120), seconds=0)
    assert ([item.index for item in found.items], found.searched, found.gave_up) == (
        [10, 11],
        range(30),
        True,
    )
    assert choosing.one_page(
        busy.store, sweep, wanted, range(120), seconds=0, backwards=True
    ).searched == range(90, 120)


@pytest.mark.parametrize("path", ["/sweeps/s", "/jobs/s:10", "/jobs/s:12", f"/sweeps/s?q={MARKUP}"])
def test_users_text_stays_text(client, path):
    answer = client.get(path)
    assert MARKUP in unescape(answer.text)
    assert not re.search("<script>|<img|\u202e|\x1b", answer.text)
    assert MARKUP not in unescape(client.get("/metrics").text)


def test_a_job_shows_only_the_end_of_its_output(client):
    shown = text(client.get("/jobs/s:10"))
    assert (shown.count("line "), "early" in shown) == (99, False)


def test_a_link_left_as_output_is_not_followed(busy, client):
    for name in ("out.11", "err.11"):
        (busy.folder / name).symlink_to(access.token_path(busy.home, "page"))
    answer = client.get("/jobs/s:11")
    assert answer.status_code == 200
    assert access.token(busy.home, "page") not in answer.text


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [
        ("/jobs/s:100", 200, "It has had no job yet"),
        (
            "/jobs/s:10",
            200,
            "Item 10 has failed: exit code 3",
        ),
        ("/jobs/s:10", 200, "See its output . To run it again: htco retry s --index 10"),
        ("/jobs/s:25", 200, "Waiting"),
        ("/jobs/1.0", 200, "only watches this job"),
        ("/jobs/1.0@fake", 200, "only watches this job"),
        ("/jobs/1.0@other", 404, "Write 1.0@fake (bea, idle)"),
        ("/users/bea?state=held", 200, "No job is held"),
        ("/users/nobody", 404, "No watched job of nobody"),
        ("/sweeps/ss", 404, "Did you mean s?"),
        ("/sweeps/%00", 404, "There is no sweep"),
        ("/jobs/s:120", 404, "Its items are 0 to 119"),
        ("/jobs/nonsense", 404, "is not a job"),
        ("/elsewhere", 404, "no page at this address"),
        ("/sweeps/s?state=bored", 400, "is no value for state"),
    ],
)
def test_empty_and_wrong_pages_explain_themselves(busy, client, path, code, words):
    calls = dict(busy.schedd.calls)
    answer = client.get(path)
    assert answer.status_code == code
    assert words in text(answer)
    assert busy.schedd.calls == calls


def test_a_users_jobs_begin_with_the_troubled_ones(rig, monkeypatch):
    monkeypatch.setattr(user, "_JOBS", 4)
    now = time.time()
    with rig.store.write() as session:
        add = partial(add_jobs, session, 1, schedd=SCHEDD, user="bea")
        add(cluster=1, verdict=Verdict.LOW_CPU, figures={}, batch_name=MARKUP)
        add(cluster=2, figures={})
        add(cluster=3, state=JobState.IDLE)
        for cluster, ended_at in ((4, now), (5, now), (6, now - 2 * 86400)):
            add(cluster=cluster, state=JobState.DONE, step=NextStep.CLOSED, ended_at=ended_at)
        add(cluster=7, user="eve", state=JobState.HELD)
    client = browser(rig)
    answer = client.get(re.search('href="(/users/bea)"', client.get("/").text)[1])
    assert re.findall(r'<td><a href="/jobs/(\d)', answer.text) == ["1", "2", "3", "5"]
    assert all(words in text(answer) for words in ("1 job low on CPU", "4 of 5 jobs", MARKUP))
    assert "<img" not in answer.text
    assert re.findall(r'<td><a href="/jobs/(\d)', client.get("/users/bea?state=done").text) == ["5", "4"]
    rig.add("s", 1)
    assert "0 of 1" in text(client.get("/sweeps/s?q=n%3D0"))


def test_the_overview_from_empty_to_broken(tmp_path):
    rig = Rig(tmp_path, cap=20)
    client = browser(rig)
    assert "Nothing needs you" in text(client.get("/"))
    assert "No sweeps yet" in text(client.get("/"))
    rig.add("s", 100)
    assert "No job has finished yet" in text(client.get("/sweeps/s"))
    rig.run_out(lambda job: Exit(1))
    assert "s is halted" in text(client.get("/"))
    rig.schedd.is_down = True
    rig.tick()
    assert "fake cannot be polled The schedd is down." in text(client.get("/"))
    (rig.home.path / "state.db").write_text("not a database" * 100)
    answer = client.get("/")
    assert answer.status_code == 503
    assert "It is damaged" in text(answer)


def test_pages_and_scrapes_cost_the_database_no_more_for_a_larger_sweep(tmp_path, monkeypatch):
    """Counted in steps of SQLite's machine, which no load on the host changes."""
    monkeypatch.setattr(trend, "SAMPLE", 20)
    monkeypatch.setattr(failure_groups, "_LOOKED_AT", 20)
    monkeypatch.setattr(failure_groups, "_SAMPLE", 20)
    monkeypatch.setattr("workers.web.page.sweep._FAILURES_READ", 20)
    paths = ("/", "/sweeps/s", "/sweeps/s?before=999999", "/jobs/s:17", "/metrics")

    def steps(size):
        rig, ticks, counted = Rig(tmp_path / str(size)), count(), {}
        page_load.fill(rig, size)
        client = browser(rig)
        event.listen(rig.store.engine, "connect", lambda raw, _: raw.set_progress_handler(tick, 100))

        def tick():
            next(ticks)

        for path in paths:
            before = next(ticks)
            assert client.get(path).status_code == 200
            counted[path] = next(ticks) - before
        return counted

    small, large = steps(1000), steps(20_000)
    # Only two passes over the index of failed items may grow, to count them and to draw a sample.
    assert {path: (small[path], large[path]) for path in paths if large[path] > small[path] + 450} == {}


def test_a_month_of_changes_makes_few_points_and_the_last_is_kept(tmp_path):
    rig = Rig(tmp_path)
    rig.add("s", 1)
    with rig.store.write() as session:
        sweep, age = sweeps.get(session, "s"), 1.0
        while (age := age * 1.005) < 30 * 86400:
            trend.note(session, sweep, {ItemState.RUNNING: int(age)}, sweep.created_at + age)
        trend.note(session, sweep, {ItemState.DONE: 1}, sweep.created_at + 30 * 86400)
        session.flush()
        points = trend.points(session, sweep)
    assert 500 < len(points) < 2000
    assert points[-1].counts == {"done": 1}


def test_many_run_times_are_sampled_from_the_whole_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(trend, "SAMPLE", 20)
    rig = Rig(tmp_path, cap=40)
    rig.add("s", 80)
    for seconds in (100, 900):
        rig.tick(2)
        started = rig.start_all()
        rig.tick(seconds=seconds)
        for job_id in started:
            rig.schedd.finish(job_id)
    rig.tick()
    with rig.store.read() as session:
        found = trend.run_times(session, sweeps.get(session, "s"))
    assert (found.is_sample, len(found.seconds[JobState.DONE])) == (True, 20)
    assert set(found.seconds[JobState.DONE]) == {100, 900}


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("n>=9, n<12", [9, 10, 11]),
        ("n>=9 failed", [10, 11]),
        ("11", [11]),
        ("onerror", [10, 12]),
        ("failed alert(2)", [10]),
    ],
)
def test_a_search_finds_what_people_type(client, search, found):
    assert listed(client.get("/sweeps/s", query_string={"q": search})) == found


def test_a_search_takes_a_jobs_id_and_names_a_parameter_that_it_does_not_know(busy, client):
    job_id = busy.items()[5].attempts[0].job_id
    assert listed(client.get("/sweeps/s", query_string={"q": job_id})) == [5]
    assert "has a parameter m. Its parameters are n." in text(client.get("/sweeps/s?q=m%3D20"))


def test_messages_are_counted_from_the_whole_range(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep_page, "_FAILURES_READ", 30)
    rig = Rig(tmp_path)
    rig.add("s", 90, {"error": "err.$(n)"}, halt_after=0)
    rig.tick(2)
    for n in range(90):
        (rig.folder / f"err.{n}").write_text("Error: early" if n < 60 else "Error: late")
    rig.run_out(lambda job: Exit(1))
    said = dict(
        map(reversed, re.findall(r"About (\d+) items said Error: (\w+)", text(browser(rig).get("/sweeps/s"))))
    )
    assert {word: int(count) for word, count in said.items()} == {
        "early": pytest.approx(60, abs=4),
        "late": pytest.approx(30, abs=4),
    }


def test_a_halted_sweep_shows_what_its_items_said_and_a_retried_item_why_it_waits(tmp_path):
    rig = Rig(tmp_path, cap=4)
    rig.schedd.hosts = {"a"}
    rig.add("s", 12, {"error": "err.$(n)"}, halt_after=3)
    rig.add("next", [None], after_each="s")
    rig.tick(2)
    for n in range(12):
        (rig.folder / f"err.{n}").write_text("ImportError: No module named scipy")
    for job_id in rig.start_all():
        rig.schedd.finish(job_id, Exit(1))
    rig.tick(3)
    client = browser(rig)
    assert "They said: ImportError: No module named scipy" in text(client.get("/"))
    assert re.search(r"Stages s halted .* next waiting", text(client.get("/sweeps/next")))
    assert "next is waiting." in text(client.get("/jobs/next:11"))
    rig.retry("s", [0])
    rig.steer("s", "pause")
    assert "It will run again. s is paused." in text(client.get("/jobs/s:0"))
    rig.schedd.is_down = True
    rig.tick_as_the_worker()
    assert "cannot be polled" in text(client.get("/sweeps/s"))


def test_a_job_that_was_removed_for_its_time_is_shown_as_failed(tmp_path):
    rig = Rig(tmp_path)
    rig.add("s", 1, timeout=60)
    rig.tick(2)
    (job_id,) = rig.start_all()
    rig.tick(seconds=61)
    rig.schedd.hold(job_id, Hold(46, 0, "The job exceeded allowed job duration"))
    rig.tick(4)
    page = browser(rig).get("/jobs/s:0")
    assert text(page).startswith(f"Job {job_id} failed")
    assert "badge removed" not in page.text


def test_items_of_under_a_second_fill_several_bars():
    times = trend.RunTimes({JobState.DONE: [0.2 + n / 200 for n in range(100)]}, is_sample=False)
    ((_, path),) = sweep_page._histogram(times, 0.2, 0.695).paths
    assert path.count("Z") == 24
