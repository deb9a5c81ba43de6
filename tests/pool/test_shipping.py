"""Software and data reach nodes that share no files with the access point."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.pool import environments
from tests.pool.command import Htco
from tests.pool.private_pool import NEW, run
from tests.pool.sweeps import Watch
from tests.waiting import wait_for

SMALL = ("request_memory=64", "request_disk=1M")
MIB = 2**20
# The tests' nodes can see the user's files after all, so each job also proves that it has not used those.
APART = "import os, sys\nassert '/work' not in os.path.realpath(__file__) + os.path.realpath(sys.prefix)\n"


@pytest.fixture(scope="module")
def pool(start_pool):
    return start_pool(second_startd=True, NUM_CPUS=2).with_machines(2)


@pytest.fixture
def htco(pool, tmp_path):
    with closing(Htco(pool, tmp_path)) as htco:
        htco.env["_CONDOR_FILESYSTEM_DOMAIN"] = "elsewhere"
        yield htco


def write(htco, name, text):
    (htco.work / name).parent.mkdir(parents=True, exist_ok=True)
    return htco.write(name, text)


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def results(htco, pattern):
    return {path.name: path.read_text().strip() for path in sorted(htco.work.glob(pattern))}


def project(htco):
    write(htco, "run.sh", '#!/bin/sh\nexec python3 code/fit.py "$@"\n')
    write(htco, "code/lib/__init__.py", APART + "FACTOR = 2\n")
    write(htco, "conf/my settings, new.json", "10")
    write(
        htco,
        "code/fit.py",
        APART + "import lib\nseed = sys.argv[1]\n"
        "total = lib.FACTOR * int(open('conf/my settings, new.json').read())\n"
        "total += int(open(sys.argv[2]).read())\n"
        "print(total, file=open(f'res/{seed}.txt', 'w'))\n"
        "os.makedirs('plots', exist_ok=True)\nprint(seed, file=open(f'plots/{seed}.txt', 'w'))\n",
    )
    for seed in range(4):
        write(htco, f"data/{seed}.txt", str(seed))
    return ("--name", "fit", "--grid", "seed=0..3", "--expect", "res/{seed}.txt", *SMALL)


COMMAND = ("--", "./run.sh", "{seed}", "data/{seed}.txt")


@pytest.mark.both_versions
@pytest.mark.parametrize(
    "way", ["--bundle 1", "--bundle 2", "--bundle 2 --spool", "--bundle 1 --no-probe --spool"]
)
def test_a_command_runs_as_it_would_in_its_folder(htco, way):
    htco("map", *project(htco), *way.split(), *COMMAND)
    assert results(htco, "res/*") == {f"{seed}.txt": str(20 + seed) for seed in range(4)}
    assert len(results(htco, "plots/*")) == 4
    assert sorted(os.listdir(htco.work)) == [".htco", "code", "conf", "data", "plots", "res", "run.sh"]

    write(htco, "code/more.py", APART + "FACTOR = 3\n")
    write(htco, "code/lib/__init__.py", "from more import FACTOR\n")
    htco("refresh", "fit")
    assert results(htco, "res/*") == {f"{seed}.txt": str(30 + seed) for seed in range(4)}


def test_with_transfer_by_request_only_expected_files_come_back_from_subfolders(htco):
    htco("map", *project(htco), "should_transfer_files=YES", *COMMAND)
    assert len(results(htco, "res/*")) == 4
    assert not (htco.work / "plots").exists()


@pytest.mark.parametrize("bundle", [1, 2])
def test_a_gathered_command_ends_as_it_does_and_a_failed_rerun_spoils_nothing(htco, bundle):
    script = "#!/bin/sh\nmkdir -p out; echo {} > out/$1\n{}\n"
    write(htco, "act.sh", script.format("good", ""))
    htco("map", "--grid", "n=exit,kill", "--bundle", bundle, *SMALL, "--", "./act.sh", "{n}")
    write(htco, "act.sh", script.format("bad", "test $1 = exit && exit 7; kill -SEGV $$"))
    assert htco("refresh", "act", check=False).returncode == 1
    ends = [
        (item.attempts[-1].exit_code, item.attempts[-1].exit_signal) for item in Watch(htco, "act").items()
    ]
    assert ends == [(7, None), (None, signal.SIGSEGV)]
    assert results(htco, "out/*") == {"exit": "good", "kill": "good"}


def test_later_stages_get_their_parents_files(htco):
    htco("map", *project(htco), *COMMAND)
    total = "print(sum(int(open(path).read()) for path in paths))\nassert '/work' not in str(paths)\n"
    write(
        htco,
        "listed.py",
        APART
        + f"import json\npaths = [json.loads(line)['outputs'][0] for line in open(sys.argv[1])]\n{total}",
    )
    write(htco, "given.py", APART + f"paths = sys.argv[1:]\n{total}")
    for name, word in (("listed", "{manifest}"), ("given", "{parentoutputs}")):
        htco("map", "--after", "fit", *SMALL, "--", "python3", f"{name}.py", word)
        assert "86" in htco("logs", f"{name}:0").stdout.split()


def test_a_large_input_is_named_with_its_flag(htco):
    (htco.work / "reference.bin").write_bytes(bytes(11 * MIB))
    write(htco, "fit.py", "open('reference.bin', 'rb')\n")
    refused = htco("map", "--grid", "n=1,2", "--", "python3", "fit.py", "{n}", check=False)
    assert refused.returncode == 2
    assert "--stage reference.bin sends it once" in said(refused)
    assert not htco.json("status")["sweeps"]


def test_check_warns_of_a_dependency_that_a_submit_file_does_not_send(htco):
    write(htco, "helper.py", "")
    write(htco, "fit.py", "#!/usr/bin/python3\nimport helper\n")
    write(htco, "a.sub", "executable = fit.py\nshould_transfer_files = YES\nqueue")
    assert "seems to need helper.py, which it is not sent" in said(htco("check", "a.sub"))
    for remedy in (["transfer_input_files=helper.py"], ["--stage", "helper.py"]):
        assert not htco.json("check", "a.sub", *remedy)["warnings"]


@pytest.mark.both_versions
@pytest.mark.parametrize("way", ["--bundle 1 --max-queued 2", "--bundle auto", "--bundle 3 --spool"])
def test_staged_inputs_are_in_place_and_never_old(htco, way):
    reference = write(htco, "data/reference.bin", "1" + " " * 2 * MIB)
    write(htco, "tools/bin/tell", '#!/bin/sh\necho $(head -c1 "$1") $(stat -Lc %i "$1")\n')
    staged = ("--stage", "data/reference.bin", "--stage", "tools")
    command = ("--", "sh", "-c", "tools/bin/tell data/reference.bin > out-{n}")
    htco("map", "--name", "s", "--grid", "n=1..6", *staged, *way.split(), *SMALL, *command)
    seen = [text.split() for text in results(htco, "out-*").values()]
    assert [value for value, _ in seen] == ["1"] * 6
    assert str(reference.stat().st_ino) not in {inode for _, inode in seen}
    if htco.pool.version == NEW and "--spool" not in way:
        assert len({inode for _, inode in seen}) <= 2
    assert sorted(path.name for path in htco.work.glob("[!o]*")) == [".htco", "data", "tools"]

    reference.write_text("2" + " " * 2 * MIB)
    assert "data/reference.bin was edited" in said(htco("status", "s", check=False))
    htco("refresh", "s")
    assert [text.split()[0] for text in results(htco, "out-*").values()] == ["2"] * 6


def test_a_staged_file_that_is_edited_while_a_job_waits_leaves_no_wrong_result_current(htco):
    reference = write(htco, "reference.bin", "1")
    write(
        htco,
        "s.sub",
        "executable = /bin/cat\narguments = reference.bin\noutput = out-$(Process)\n"
        "requirements = ProcId == 0 || MY.Go =?= true\nqueue 2",
    )
    htco("submit", "s.sub", "--stage", "reference.bin", *SMALL)
    sweep = Watch(htco, "s")
    sweep.until(0, "done")
    reference.write_text("2")
    saved = reference.stat().st_ctime
    wait_for(lambda: time.time() > saved + 4, "the edit to lie clearly before the job's start")
    htco.pool.run("condor_qedit", sweep.until(1, "idle").attempts[0].job_id, "Go", "true")
    assert sweep.until_ended().stale == 2


@pytest.mark.thorough
def test_a_staged_file_that_goes_away_is_not_waited_for_in_silence(htco):
    reference = write(htco, "reference.bin", "1")
    write(htco, "s.sub", "executable = /bin/true\nrequirements = MY.Go =?= true\nqueue")
    htco("submit", "s.sub", "--stage", "reference.bin", "--hold-retries", "0", *SMALL)
    sweep = Watch(htco, "s")
    job = sweep.until(0, "idle").attempts[0].job_id
    reference.unlink()
    htco.pool.run("condor_qedit", job, "Go", "true")
    assert not sweep.until_ended().ok
    assert "reference.bin" in sweep.items()[0].reason


def test_a_submit_file_that_lists_the_staged_file_gets_it_once(htco):
    write(htco, "big.bin", "x" * 12 * MIB)
    write(
        htco,
        "s.sub",
        "executable = /usr/bin/wc\narguments = -c big.bin\noutput = out-$(Process)\n"
        "transfer_input_files = big.bin\nqueue 3",
    )
    htco("run", "s.sub", *SMALL[:1])
    assert "Add --stage big.bin" in said(htco("report", "s"))
    before = (htco.work / "big.bin").stat()
    htco("run", "s.sub", "--again", "--stage", "big.bin", *SMALL[:1])
    assert set(results(htco, "out-*").values()) == {f"{12 * MIB} big.bin"}
    assert (htco.work / "big.bin").stat().st_mtime_ns == before.st_mtime_ns
    assert not htco.json("report", "s")["repeated_inputs"]


@pytest.fixture
def prefix(htco):
    prefix = environments.virtual(htco.work / "venv")
    environments.install(prefix, "model", "1.0", APART + "VALUE = 1\ndef main(): print(VALUE)\n")
    write(htco, "own/src/mine/__init__.py", APART + "VALUE = 10\n")
    (prefix / environments.SITE / "mine.pth").write_text(f"{htco.work}/own/src\n")
    write(htco, "fit.py", "import sys, model, mine\nprint(model.VALUE + mine.VALUE, sys.prefix)\n")
    htco.env = environments.activated(htco.env, prefix)
    return prefix


def sums(htco):
    return [text.split()[0] for text in results(htco, "out-*").values()]


def archives(htco):
    return set(htco.work.glob(".htco/cargo/*.tar.gz"))


@pytest.mark.both_versions
def test_an_environment_travels_and_is_a_dependency_like_any_other(htco, prefix):
    command = ("map", "--env", "--name", "s", "--grid", "n=1..4", "--bundle", "2", *SMALL)
    command += ("--", "sh", "-c", "python fit.py > out-{n} && model")
    htco(*command)
    assert sums(htco) == ["11"] * 4
    assert len({text.split()[1] for text in results(htco, "out-*").values()}) == 2
    first = archives(htco)
    assert "Packing" not in said(htco(*command[:2], "--again", *command[2:]))

    write(htco, "own/src/mine/__init__.py", APART + "VALUE = 20\n")
    assert "mine/__init__.py was edited" in said(htco(*command, check=False))
    htco("refresh", "s")
    assert sums(htco) == ["21"] * 4
    assert len(archives(htco) - first) == 1

    environments.install(prefix, "model", "2.0", APART + "VALUE = 2\ndef main(): pass\n")
    assert "model has gone from 1.0 to 2.0" in said(htco(*command, check=False))
    htco("clean")
    assert not archives(htco)
    htco("refresh", "s")
    assert sums(htco) == ["22"] * 4


@pytest.mark.parametrize("transfer", ["YES", "NO", "IF_NEEDED"])
def test_a_submit_file_runs_the_environments_python_from_the_nodes_own_disk(htco, prefix, transfer):
    if transfer != "YES":
        del htco.env["_CONDOR_FILESYSTEM_DOMAIN"]
    write(
        htco,
        "s.sub",
        "executable = venv/bin/python\narguments = fit.py\noutput = out-$(Process)\n"
        f"should_transfer_files = {transfer}\n"
        + "transfer_input_files = fit.py\n" * (transfer != "NO")
        + "queue 2",
    )
    htco("run", "s.sub", "--env-from", "venv", *SMALL)
    assert sums(htco) == ["11"] * 2
    asked = htco.pool.run(
        "condor_history", "-limit", "1", "-constraint", 'JobBatchName == "s"', "-af", "RequestDisk"
    )
    assert int(asked.stdout) > 1024


def test_a_stage_that_grows_after_clean_gets_its_environment_again(htco, prefix):
    parent = ("map", "--name", "p", *SMALL, "--update", "--grid")
    htco(*parent, "n=1", "--", "echo", "{n}")
    htco(
        "map",
        "--env",
        "--name",
        "s",
        "--after-each",
        "p",
        *SMALL,
        "--",
        "sh",
        "-c",
        "python fit.py > out-{n}",
    )
    htco("clean")
    assert not archives(htco)
    htco(*parent, "n=1,2", "--", "echo", "{n}")
    htco("wait", "s")
    assert sums(htco) == ["11"] * 2


def test_a_retry_after_an_install_gets_the_package(htco, prefix):
    failed = htco("map", "--env", "--name", "s", *SMALL, "--", "python", "-c", "import late", check=False)
    assert failed.returncode == 1
    environments.install(prefix, "late", "1", "")
    htco("retry", "s")
    assert Watch(htco, "s").until_ended().ok
    assert htco("try", "s:0").returncode == 0


def test_calls_get_an_environment_a_staged_file_and_their_own_files(htco, prefix):
    write(htco, "data/reference.bin", "100")
    write(htco, "conf/more.txt", "1000")
    script = write(
        htco,
        "calls.py",
        "import orchestrator\n"
        "def f(n):\n    import model\n"
        "    n += int(open('data/reference.bin').read()) + int(open('conf/more.txt').read())\n"
        "    return n + model.VALUE\n"
        "sweep = orchestrator.map(f, range(4), env_from='venv', stage='data/reference.bin', bundle=2)\n"
        "print(list(sweep.results()))\n",
    )
    found = run([sys.executable, script], env=htco.env, cwd=htco.work)
    assert json.loads(found.stdout) == [1101, 1102, 1103, 1104]


def test_what_no_node_can_run_is_refused_before_any_job(htco, prefix):
    def refusal(prefix):
        result = htco("map", "--env-from", prefix, "--", "python", "fit.py", check=False)
        assert result.returncode == 2
        return said(result)

    environments.install(prefix, "recent", "1", "", tag="cp311-cp311-manylinux_2_99_x86_64")
    assert "recent needs glibc 2.99" in refusal(prefix)

    (own := htco.work / "python3").write_bytes(Path(sys.executable).read_bytes()[:4096])
    (prefix / "bin/python").unlink()
    (prefix / "bin/python").symlink_to(own)
    assert f"borrows the Python {own}" in refusal(prefix)

    own.write_bytes(b"\x7fELF" + bytes(14) + (21).to_bytes(2, "little"))
    assert "built for ppc64le" in refusal(prefix)
    assert "no conda or virtual environment" in refusal(htco.work / "own")
    assert not archives(htco)
    assert not htco.json("status")["sweeps"]


def test_packing_that_is_cut_short_leaves_nothing(htco, prefix):
    (prefix / "noise").write_bytes(os.urandom(200 * MIB))
    words = ("map", "--env", "--", "python", "fit.py")
    full = run(
        ["bash", "-c", 'ulimit -f 4096; exec "$@"', "-", sys.executable, "-m", "orchestrator", *words],
        env=htco.env,
        cwd=htco.work,
        check=False,
    )
    assert (full.returncode, "cannot be packed" in said(full)) == (2, True)
    assert not list(htco.work.glob(".htco/cargo/*"))

    process = htco.start(*words)
    wait_for(lambda: list(htco.work.glob(".htco/cargo/.draft-*/*")))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not list(htco.work.glob(".htco/cargo/*"))


def test_a_conda_environment_is_relocated_and_activated_as_it_stands(htco):
    """It borrows this Python, since a real one would take minutes to fetch."""
    prefix = htco.work / "conda"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python3").symlink_to(Path(sys.executable).resolve())
    write(htco, "conda/bin/tool", f'#!/bin/sh\necho "$(cat {prefix}/share/value) $GREETING {prefix}"\n')
    write(htco, "conda/conda-meta/history", "")
    write(htco, "conda/share/value", "edited")
    write(htco, "cache/share/value", "original")
    write(htco, "cache/info/files", "share/value\n")
    write(htco, "conda/etc/conda/activate.d/greet.sh", "export GREETING=hello\n")
    package = {
        "name": "tool",
        "version": "1",
        "files": ["share/value"],
        "link": {"source": str(htco.work / "cache")},
    }
    write(htco, "conda/conda-meta/tool-1-0.json", json.dumps(package))
    command = ("map", "--env-from", prefix, "--name", "s", *SMALL, "--", "sh", "-c", "tool > out")
    htco(*command)
    value, greeting, place = (htco.work / "out").read_text().split()
    assert (value, greeting, "/execute" in place) == ("edited", "hello", True)

    (prefix / "conda-meta/tool-1-0.json").rename(prefix / "conda-meta/tool-2-0.json")
    assert "tool has gone from 1-0 to 2-0" in said(htco(*command, check=False))


def test_a_kept_checkpoint_goes_on_with_the_environment_as_it_is_now(htco, prefix):
    write(
        htco,
        "steps.py",
        "import os, sys\nif not os.path.exists('state'):\n    open('state', 'w').write(os.urandom(8).hex())\n"
        f"    open({str(htco.work.parent / 'ledger')!r}, 'a').write('began\\n')\n    sys.exit(85)\n"
        "import late\nopen('out', 'w').write('ended')\n",
    )
    own = ("checkpoint_exit_code=85", "transfer_checkpoint_files=state")
    assert htco("map", "--env", *own, *SMALL, "--", "python", "steps.py", check=False).returncode == 1
    environments.install(prefix, "late", "1", "")
    htco("retry", "steps")
    assert Watch(htco, "steps").until_ended().counts["done"] == 1
    assert ((htco.work / "out").read_text(), (htco.work.parent / "ledger").read_text()) == (
        "ended",
        "began\n",
    )


def test_a_job_that_is_evicted_to_another_node_gets_its_staged_file(htco):
    write(htco, "reference.bin", "data")
    write(htco, "job.sh", "#!/bin/sh\ngrep -q '^Moved = true' .job.ad || exec sleep 600\ncat reference.bin\n")
    write(
        htco,
        "s.sub",
        'executable = job.sh\noutput = out\nrequirements = (Machine == "hostb") == (MY.Moved ?: 0)\nqueue',
    )
    htco("submit", "s.sub", "--stage", "reference.bin", *SMALL)
    sweep = Watch(htco, "s")
    job = sweep.until(0, "running").attempts[0].job_id
    wait_for(lambda: htco.pool.queue("NumJobStarts", constraint="NumJobStarts == 1"))
    htco.pool.run("condor_qedit", job, "Moved", "true")
    htco.pool.run("condor_vacate_job", job)
    assert sweep.until_ended().ok
    assert (htco.work / "out").read_text() == "data"


def test_a_sandbox_alters_no_result_in_silence(htco):
    for name in ("input.txt", "cases/1/input.txt"):
        write(htco, name, name)
    write(htco, "job.sh", "#!/bin/sh\nmkdir -p res; cat input.txt > res/out; echo $line > .hidden\n")
    htco.env["line"] = "kept"
    htco("map", "transfer_input_files=cases/1/input.txt", "--expect", "res/out", *SMALL, "--", "./job.sh")
    assert [(htco.work / name).read_text() for name in ("res/out", ".hidden")] == [
        "cases/1/input.txt",
        "kept\n",
    ]

    write(htco, "raw/t.csv", "rows")
    over = htco(
        "map", "--stage", "raw/t.csv", *SMALL, "--", "sh", "-c", "sort raw/t.csv > t.csv", check=False
    )
    assert (over.returncode, (htco.work / "t.csv").exists()) == (1, False)

    appends = htco(
        "map", "--name", "a", "--grid", "n=1,2", "--", "sh", "-c", "echo {n} >> all.txt", check=False
    )
    assert (appends.returncode, "appends to all.txt" in said(appends)) == (2, True)
