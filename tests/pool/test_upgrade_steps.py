"""The changelog's upgrade steps, each followed from what release 0.2.0 has left."""

import csv
import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from tests.pool.command import get
from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL
from tests.pool.test_upgrade import SECOND, unpack
from tests.waiting import wait_for

pytestmark = pytest.mark.thorough
SHELL = f"{SMALL}executable = /bin/sh\ntransfer_executable = false\nshould_transfer_files = NO\n"


@pytest.fixture
def old(htco, tmp_path):
    """Runs a command of the release, and then stops its service."""
    release = unpack(SECOND, tmp_path)

    def command(*words):
        env = htco.env | {"PYTHONPATH": release}
        done = (
            run([sys.executable, *words], env=env, cwd=htco.work)
            if ".py" in words[0]
            else htco(*words, env=env)
        )
        htco("stop", env=env, check=False)
        return done

    return command


def refusal(htco, *words):
    done = htco(*words, check=False)
    assert done.returncode == 2, done.stderr
    return " ".join(done.stderr.split())


def test_a_result_whose_module_was_edited_is_stale_until_it_is_accepted_or_refreshed(htco, old):
    htco.write("model.py", "SCALE = 1\n")
    htco.write("fit.py", f"#!{sys.executable}\nimport model\nprint('{{\"y\": %d}}' % model.SCALE)\n")
    for name in ("kept", "redone"):
        htco.write(
            f"{name}.sub",
            f"{SMALL}executable = fit.py\nshould_transfer_files = NO\noutput = {name}.json\nqueue\n",
        )
        old("run", f"{name}.sub", "--expect", f"{name}.json")
    assert htco("wait", "kept").returncode == 0
    htco.write("model.py", "SCALE = 22\n")

    def collected(name, *flags):
        (row,) = csv.DictReader(htco("collect", name, *flags, check=False).stdout.splitlines())
        return row.get("y")

    assert [htco("wait", name, check=False).returncode for name in ("kept", "redone")] == [1, 1]
    assert (collected("kept"), collected("kept", "--with-stale")) == (None, "1")
    htco("accept", "kept")
    htco("refresh", "redone")
    assert (collected("kept"), collected("redone")) == ("1", "22")
    htco.write("model.py", "SCALE = 333\n")
    assert htco.json("status", "kept")["stale"] == 1


def test_items_that_expected_one_file_run_again_with_one_each(htco, old):
    htco.write("both.sub", f"{SHELL}arguments = \"-c 'echo $(n) | tee $(n).out > one.out'\"\nqueue\n")
    command = ["run", "both.sub", "--grid", "n=1,2", "--expect"]
    old(*command, "one.out")

    assert "one.out" in refusal(htco, *command, "one.out")
    htco(*command, "$(n).out", "--again")
    assert [row["output"].rpartition("/")[2] for row in htco.json("collect", "both")] == ["1.out", "2.out"]


@pytest.mark.parametrize(
    ("table", "flags"),
    [("x\n质量\n".encode("gbk"), ["--encoding", "gbk"]), (b"x;y\n10,5;1\n20,5;2\n", ["--as-typed"])],
)
def test_a_table_that_was_guessed_at_attaches_with_its_flag(htco, old, table, flags):
    (htco.work / "table.csv").write_bytes(table)
    htco.write("rows.sub", f'{SHELL}arguments = "-c true $(x)"\nqueue\n')
    command = ["run", "rows.sub", "--table", "table.csv"]
    old(*command)

    assert flags[0] in refusal(htco, *command)
    assert "Attached" in htco(*command, *flags).stderr


def test_a_merge_gets_the_items_that_it_left_out_and_words_without_commas(htco, old):
    htco.write("part.sub", f"{SHELL}arguments = \"-c 'echo $(n)'\"\noutput = part.$(n)\nqueue\n")
    htco.write("join.sh", 'for file; do test ! -e "$file" || cat "$file"; done\n')
    htco.write("join.sub", f"{SHELL}arguments = join.sh $(ParentOutputs)\noutput = join.$(Process)\nqueue\n")
    old("run", "part.sub", "--grid", "n=1..2")
    old("run", "join.sub", "--after", "part", "--fan-in", "2")
    old("run", "part.sub", "--grid", "n=1..4", "--update")

    def joined():
        return [path.read_text().split() for path in sorted(htco.work.glob("join.[0-9]"))]

    assert joined() == [["2"]]
    htco("refresh", "join")
    assert joined()[1:] == [["3", "4"]]
    htco("retry", "join", "--state", "done")
    htco("wait", "join")
    assert joined() == [["1", "2"], ["3", "4"]]


SCRIPT = """import sys, orchestrator
def scaled(n):
    import helper
    return helper.SCALE * n + int(open("offset.txt").read())
sweep = orchestrator.map(scaled, [1, 2], update=bool(sys.argv[1:]))
if sys.argv[1:]:
    sweep.refresh()
print(*sweep.results())
"""


@pytest.mark.parametrize(
    ("file", "text", "results"), [("helper.py", "SCALE = 10", "10 20\n"), ("offset.txt", "5", "6 7\n")]
)
def test_a_function_is_stale_before_its_script_has_run_again(htco, old, file, text, results):
    htco.write("helper.py", "SCALE = 1\n")
    htco.write("offset.txt", "0")
    htco.write("scaled.py", SCRIPT)
    assert old("scaled.py").stdout == "1 2\n"
    htco.write("scaled.py", f"{SCRIPT}# The script itself is no module of the function.\n")
    htco("wait", "scaled")
    htco.write(file, text)

    waited = htco("wait", "scaled", check=False)
    assert (waited.returncode, file in waited.stdout + waited.stderr) == (1, True)
    assert run([sys.executable, "scaled.py", "update"], env=htco.env, cwd=htco.work).stdout == results


def test_the_monitoring_folder_is_written_anew(htco, old):
    htco.env["HTCO_LISTEN"] = "127.0.0.1:19618"
    old("monitoring", "again")
    for folder in ("again", "fresh"):
        htco("monitoring", folder, "--admin", "admin@example.org", "--relay", "localhost", "--force")

    def files(folder):
        return {path.relative_to(htco.work / folder) for path in (htco.work / folder).rglob("*")}

    assert files("again") >= files("fresh")
    (again,), (fresh,) = ((htco.work / folder).rglob("alerts.yml") for folder in ("again", "fresh"))
    assert again.read_text() == fresh.read_text()


def test_a_job_that_resumes_from_its_output_finds_it_once_that_is_declared(htco, old):
    htco.write("more.sub", f"{SHELL}arguments = \"-c 'echo step >> steps.txt'\"\nqueue\n")
    old("run", "more.sub", "--expect", "steps.txt")

    def steps_after_a_rerun():
        htco("retry", "more", "--state", "done")
        htco("wait", "more")
        return (htco.work / "steps.txt").read_text().count("step")

    assert steps_after_a_rerun() == 1
    htco("set", "more", "--depends", "steps.txt")
    assert steps_after_a_rerun() == 2


def test_short_items_keep_a_job_each(htco, old):
    htco.write("short.sub", f'{SHELL}arguments = "-c true"\nqueue 80\n')
    old("submit", "short.sub", "--max-queued", "5")

    htco("wait", "short")
    assert len({item["attempts"][-1]["job_id"] for item in htco.json("items", "short")}) == 80


def test_a_fallback_of_the_release_shows_and_is_reset(htco, old):
    htco.write("one.sub", f'{SHELL}arguments = "-c true"\nqueue\n')
    old("run", "one.sub")
    with closing(sqlite3.connect(htco.home / "state.db")) as database, database:
        database.execute("UPDATE schedd SET lessons = ?", [json.dumps({"launcher": time.time()})])

    assert "launcher" in str(htco.json("status", "one")["fallbacks"])
    htco("doctor", "--reset-fallbacks", check=False)
    assert not htco.json("status", "one")["fallbacks"]


def test_a_member_gets_a_new_link_to_the_groups_page(pool, make_htco, tmp_path):
    (folder := tmp_path / "group").mkdir()
    folder.chmod(0o3770)
    group = make_htco(pool, group_folder=str(folder), watch_users=["*"], poll_seconds=1)
    member = make_htco(pool, group_folder=str(folder))
    release = {"PYTHONPATH": unpack(SECOND, tmp_path)}

    def token(env):
        said = wait_for(lambda: member("status", env=env).stdout.partition("your token is in")[2])
        return Path("".join(said.partition(")")[0].split())).read_text().strip()

    def opens_the_page(token):
        try:
            return bool(get(Request(group.service["url"], headers={"Authorization": f"Bearer {token}"})))
        except HTTPError:
            return False

    group.start("serve", env=group.env | release)
    member.write("one.sub", f'{SHELL}arguments = "-c true"\nqueue\n')
    member("run", "one.sub", env=member.env | release)
    member("stop", env=member.env | release, check=False)
    earlier = token(member.env | release)
    wait_for(lambda: opens_the_page(earlier))

    before = group.service["pid"]
    group("status")
    wait_for(lambda: group.service.get("pid", before) != before)
    (member.home / "group-token").unlink()
    assert (opens_the_page(token(member.env)), opens_the_page(earlier)) == (True, False)
