"""A member's service and the group's, on one fake schedd. A feed's owner is whoever runs the tests."""

import getpass
import json
import os
import re
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.core.group import feed
from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.errors import UnavailableError
from orchestrator.explain import members
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.doctor import group_checks
from orchestrator.files.publishing import publish
from orchestrator.host import access, group_folder, service
from tests.fake_schedd import PERSONS_HOLD, FakeSchedd, probes_note
from tests.service.rig import SCHEDD, Rig
from workers.web.exporter import scrape
from workers.web.http import create_app

ME = getpass.getuser()


class SeenByTheAdmin(FakeSchedd):
    """The member's schedd, on which every job is somebody else's."""

    def __init__(self, schedd):
        super().__init__(schedd.clock)
        self.theirs = schedd
        self.owner = ME

    def _call(self, name):
        self.records = [self._watched(ad) for ad in self.theirs.records]

    def _ads(self):
        return [self._watched(job.ad) for job in self.theirs.jobs.values()]

    def _watched(self, ad):
        return replace(ad, owner=self.owner if ad.token else ad.owner, watched=True)


class Group:
    def __init__(self, make_rig, folder, watched="*"):
        self.folder = folder / "group"
        self.folder.mkdir()
        self.folder.chmod(0o1770)
        self.member = Rig(folder / "member", cap=10, group_folder=self.folder)
        self.admin = make_rig(watch_users=(watched,), group_folder=self.folder)
        self.admin.clock = self.member.clock
        self.admin.schedd = SeenByTheAdmin(self.member.schedd)
        self.admin.context = replace(self.admin.context, schedd=self.admin.schedd, clock=self.member.clock)

    @property
    def path(self):
        return self.folder / group_folder.own_name(self.member.home, group_folder.FEED)

    def tick(self, *, member=True, seconds=5):
        if member:
            self.member.tick()
            publish(self.member.home, self.member.settings, self.member.store, self.member.clock())
        self.admin.tick(seconds=seconds)
        self.admin.run("read_feeds")

    def edit(self, change):
        told = json.loads(self.path.read_text())
        change(told)
        self.path.write_text(json.dumps(told))
        self.tick(member=False)

    def values(self, name, *labels):
        """Those that are not zero."""
        admin = self.admin
        text = scrape(admin.store, admin.settings, admin.clock()).decode()
        lines = "".join(line for line in text.splitlines(keepends=True) if line.startswith(name))
        return {
            " ".join(sample.labels[label] for label in labels): sample.value
            for family in text_string_to_metric_families(lines)
            for sample in family.samples
            if sample.name == name and sample.value
        }

    def warnings(self, rig):
        found = group_checks.examine(rig.home, rig.settings, self.folder, [SCHEDD])
        return " ".join(message for _, is_well, message in found if not is_well)

    def finish(self, count, exit=Exit(0)):  # noqa: B008
        for job_id in self.member.schedd.in_phase(Phase.RUNNING)[:count]:
            self.member.schedd.finish(job_id, exit)


@pytest.fixture
def group(make_rig, tmp_path):
    """Of the 12 items of "s", 10 are running."""
    group = Group(make_rig, tmp_path)
    group.member.add("s", [f"secret{n}" for n in range(12)], environment={"KEY": "secret"}, retries=1)
    group.tick()
    group.member.start_all()
    group.tick()
    return group


def test_a_members_sweep_shows_with_each_job_once_and_nothing_private(group):
    assert group.values("htco_items", "sweep", "state") == {"s running": 10, "s pending": 2}
    assert group.values("htco_jobs", "user", "sweep", "state") == {f"{ME} s running": 10}
    assert group.values("htco_user_cap_jobs", "user") == {ME: 10}
    assert "secret" not in group.path.read_text()
    assert group.path.stat().st_mode & 0o777 == 0o640


def test_without_a_feed_stamped_jobs_keep_their_sweep(group):
    group.path.unlink()
    group.tick(member=False)
    assert group.values("htco_items") == {}
    assert group.values("htco_jobs", "sweep", "state") == {"s running": 10}


def test_counters_neither_jump_nor_double_whichever_side_is_down(group):
    def counted():
        return group.values("htco_outcomes_total", "outcome") | group.values("htco_retries_total", "cause")

    group.finish(2, Exit(1))
    group.tick()
    assert counted() == {"failed": 2, "exit_code": 2}
    group.finish(3)
    group.tick(member=False)
    expected = {"failed": 2, "exit_code": 2, "done": 3}
    assert counted() == expected
    group.tick()
    assert counted() == expected
    group.path.unlink()
    group.tick(member=False)
    assert counted() == expected
    group.tick()
    assert counted() == expected


def test_a_sweep_that_is_run_again_does_not_count_its_first_run_twice(group):
    group.member.run_out()
    group.tick()
    group.member.add("s", 3, again=True)
    group.member.run_out()
    group.tick()
    assert group.values("htco_items", "sweep") == {"s": 3, "s.1": 12}
    assert group.values("htco_outcomes_total", "sweep") == {"s": 15}


def test_only_an_unfinished_sweep_makes_silence_a_trouble(group):
    group.tick(member=False, seconds=600)
    assert group.values("htco_feed_silent", "user") == {ME: 1}
    assert group.values("htco_sweep_stuck", "why") == {"not_polled": 1}
    assert group.values("htco_jobs", "state") == {"running": 10}
    group.member.run_out()
    group.tick()
    group.tick(member=False, seconds=600)
    assert group.values("htco_feed_silent") == {}
    assert group.values("htco_items", "state") == {"done": 12}


def claim_stalls(group):
    def change(told):
        for job in told["jobs"]:
            job |= {"verdict": "stalled", "sampled_at": group.admin.clock(), "trusted_until": 2**32}

    group.edit(change)
    return group.values("htco_running_jobs", "user", "verdict")


def test_a_feed_gives_its_owners_jobs_their_verdicts(group):
    assert claim_stalls(group) == {f"{ME} stalled": 10}
    found = diagnose(group.admin.store, group.admin.settings, "1.0", ask_pool=False)
    assert found["verdict"] == "stalled"
    assert found["evidence"][0].startswith(f"So the service of {ME} found it")


def test_a_feed_is_not_believed_about_another_users_jobs(make_rig, tmp_path):
    group = Group(make_rig, tmp_path)
    group.admin.schedd.owner = "bea"
    group.member.add("s", 2)
    group.tick()
    group.member.start_all()
    group.tick()
    assert claim_stalls(group) == {"bea not_enough_data": 2}


def test_a_later_releases_fields_and_words_are_passed_over(group):
    def change(told):
        told |= {"weather": "fine", "figures": ["new_figure"]}
        told["sweeps"][0] |= {"colour": "red", "why": "new_reason", "counters": {"new": 1}}
        told["sweeps"][0]["counts"]["new_state"] = 1
        told["jobs"][0] |= {"verdict": "new_verdict", "values": [1], "new": []}

    group.edit(change)
    assert group.values("htco_feeds_refused") == {}
    assert group.values("htco_sweep_stuck", "why") == {"unknown": 1}
    assert group.values("htco_items", "state") == {"running": 10, "pending": 2}


def changed(**fields):
    return lambda path, good: path.write_text(json.dumps(json.loads(good.read_text()) | fields))


def writable_by_all(path, good):
    changed()(path, good)
    path.chmod(0o666)


BAD_FEEDS = [
    ("is not JSON", lambda path, _: path.write_bytes(b'{"format": 1, "\xff')),
    ("is not JSON", lambda path, _: path.write_text("[" * 100_000)),
    ("is no feed", lambda path, _: path.write_text("[]")),
    ("newer htco", changed(format=feed.FORMAT + 1)),
    ("not valid at poll_seconds", changed(poll_seconds=-1)),
    ("not valid at host", changed(host="a\x1b[2J")),
    ("a job of no sweep", changed(sweeps=[])),
    ("is larger than", lambda path, _: path.write_bytes(bytes(feed.MOST_BYTES + 1))),
    ("is a link", lambda path, good: path.symlink_to(good)),
    ("no plain file", lambda path, _: os.mkfifo(path)),
    ("written by others", writable_by_all),
]


def test_a_bad_feed_costs_no_other_and_doctor_names_it(group):
    path = group.folder / "other.json"
    for problem, make in BAD_FEEDS:
        make(path, group.path)
        group.tick(member=False)
        assert group.values("htco_feeds_refused", "user") == {ME: 1}, problem
        assert group.values("htco_items", "state") == {"running": 10, "pending": 2}
        assert problem in group.warnings(group.admin)
        path.unlink()


def test_a_member_hears_from_doctor_that_the_groups_service_refuses_their_feed(group, monkeypatch):
    assert "No group's service reads" in group.warnings(group.member)
    running = service.Announcement(
        pid=1,
        started_at=0,
        url="http://127.0.0.1:19618",
        redis_socket=None,
        on_demand=False,
        settings="",
        schema="",
        stays=False,
    )
    with monkeypatch.context() as older_release:
        older_release.setattr(service, "running", lambda _: running)
        older_release.setattr(feed, "FORMAT", 0)
        group.edit(lambda _: None)
    assert "Upgrade the group's service" in group.warnings(group.member)


def test_a_folder_that_cannot_be_read_leaves_the_sweeps_as_they_were(group):
    group.folder.rename(group.folder.with_name("away"))
    group.tick(member=False)
    assert group.values("htco_group_folder_up") == {}
    assert group.values("htco_items", "state") == {"running": 10, "pending": 2}


def test_a_members_token_opens_only_their_own_jobs(group):
    (other,) = group.member.schedd.submit_by_hand(1, owner="bea")
    group.tick()
    admin = group.admin
    client = create_app(admin.home, admin.settings, admin.store).test_client()
    assert client.get("/", query_string={"token": access.token(group.member.home, "page")}).status_code == 401
    token, path = group_folder.own_token(group.folder)
    assert path.stat().st_mode & 0o777 == 0o600
    assert group_folder.own_token(group.folder) == (token, path)
    home = client.get("/", query_string={"token": token}, follow_redirects=True)
    assert "0 of 12" in home.text
    assert "bea" not in home.text.partition("<main>")[2]
    assert client.get("/jobs/1.0").status_code == 200
    assert {client.get(path).status_code for path in ("/users/bea", f"/jobs/{other}", "/sweeps/s")} == {403}
    path.unlink()
    assert client.get("/jobs/1.0").status_code == 401
    assert client.get("/", query_string={"token": token}).status_code == 401
    everything = client.get(
        "/", query_string={"token": access.token(admin.home, "page")}, follow_redirects=True
    )
    assert f"/users/{ME}?sweep=s" in everything.text
    assert "bea" in everything.text


@pytest.mark.parametrize(
    ("reason", "told"),
    [
        ("10 items failed alike. Item 3: exit code 1.", "10 items failed alike. Item 3: exit code 1."),
        ("10 items failed alike. Item 3: secret.dat is missing.", "10 items failed alike."),
    ],
)
def test_a_reason_loses_what_may_quote_a_parameter(reason, told):
    assert feed.public_reason(reason) == told


def page(group, path, token=None):
    admin = group.admin
    client = create_app(admin.home, admin.settings, admin.store).test_client()
    headers = {"Authorization": f"Bearer {token or access.token(admin.home, 'page')}"}
    answer = client.get(path, headers=headers, follow_redirects=True)
    assert answer.status_code == 200
    return answer.text.partition("<main>")[2]


def test_items_that_fail_despite_their_exit_have_a_cause_and_count_as_failed(make_rig, tmp_path):
    group = Group(make_rig, tmp_path)
    group.member.add("s", [f"secret{n}" for n in range(6)], expect="$(n).json")
    group.tick()
    group.member.run_out()
    group.tick()
    group.tick()
    admin = group.admin
    assert "secret" not in group.path.read_text()
    assert group.values("htco_batch_ended_jobs", "sweep", "outcome") == {"s failed": 6}
    (failure,) = members.failures(admin.store, admin.settings, f"{ME}/s", admin.clock())
    assert (failure.cause, failure.count, failure.hosts) == ("missing_output", 6, {"a": 6})
    overview = page(group, "/")
    assert "sweep s has ended with 6 of 6 failed" in overview
    assert "6 missing_output" in overview
    assert 'href="/runbooks#htcobatchfailing"' in overview
    assert "Failed <b>6</b>" in (theirs := page(group, f"/users/{ME}"))
    assert "Done <b>" not in theirs


def test_the_jobs_from_before_again_are_not_listed_under_the_new_sweep(group):
    group.member.run_out()
    group.tick(seconds=60)
    group.member.add("s", ["x"], again=True)
    group.tick()
    group.tick()
    assert page(group, f"/users/{ME}?sweep=s").count('href="/jobs/') == 1
    assert page(group, f"/users/{ME}?sweep=s.1").count('href="/jobs/') == 12


def test_a_member_who_is_not_watched_has_links_that_lead_somewhere(make_rig, tmp_path):
    group = Group(make_rig, tmp_path, watched="bea")
    group.admin.schedd._ads = list
    token, _ = group_folder.own_token(group.folder)
    assert "No job is queued" in page(group, "/", token)  # no poll has come yet
    group.member.add("s", 1, {"periodic_release": "true"})
    group.tick()
    group.member.schedd.hold(job_id := group.member.only_job(), Hold(21, 0, "Not now"))
    group.tick()
    (link,) = re.findall(r'href="(/jobs/[^"]+)"', page(group, "/"))
    for key in (None, token):
        assert f"<td>{job_id}" in page(group, link, key)


def test_a_members_page_says_that_the_schedd_or_their_service_is_silent(group):
    group.tick(member=False, seconds=600)
    assert '<span class="badge silent">' in page(group, f"/users/{ME}")

    def fail(name):
        raise UnavailableError("The schedd is down.")

    group.admin.schedd._call = fail
    group.admin.tick_as_the_worker()
    assert "cannot be polled" in page(group, f"/users/{ME}")


def test_deliberate_holds_come_last_and_fill_no_overview(group):
    schedd = group.member.schedd
    *held, failed = schedd.submit_by_hand(4, owner="bea")
    for job_id in held:
        schedd.hold(job_id, PERSONS_HOLD)
    schedd.start(failed)
    group.tick()
    schedd.finish(failed, Exit(1))
    group.tick()
    assert "by a person" not in page(group, "/")
    assert re.search(r'href="/jobs/([0-9.]+)', page(group, "/users/bea"))[1] == str(failed)


def test_a_members_job_shows_what_their_probe_has_measured(group):
    job_id = group.member.schedd.in_phase(Phase.RUNNING)[0]
    started_at = group.member.schedd.jobs[job_id].ad.started_at
    group.tick(seconds=600)
    group.member.schedd.note(job_id, probes_note(started_at, group.member.clock(), final=False))
    group.tick()
    group.member.run("record_usage")
    group.tick()
    shown = page(group, f"/jobs/{job_id}")
    assert "Not measured" not in shown
    assert "IO: " in shown
    assert "0 B on average" not in shown
