"""Remapped files are looked for where HTCondor puts them."""

import os
from contextlib import chdir

import htcondor2
import pytest

from orchestrator.condor.language import paths
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.sweeps.description import Recipe
from orchestrator.files import products
from orchestrator.inputs import load
from tests.pool.sweeps import SMALL
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

JOB = {
    "executable": "/bin/sh",
    "transfer_executable": "false",
    "arguments": "\"-c 'echo E >&2; mkdir -p a; echo F > a/f'\"",
    "should_transfer_files": "YES",
    "request_memory": "8",
    "request_disk": "1M",
    "error": "e",
}
LISTED = {"transfer_output_files": "a/f"}
# The rules, other commands, and where stderr lands.
CASES = {
    "plain": ("e = r/x y ;", {}, "r/x y"),
    "not by its base name": ("e=r/x", {"error": "d/e"}, "d/e"),
    "by its whole path": ("d/e=r/x", {"error": "d/e"}, "r/x"),
    "by its folder": ("d=r", {"error": "d/e"}, "r/e"),
    "by its name in the sandbox": ("_condor_stderr=r/x", {}, "r/x"),
    "twice": ("e=g;g=r/x", {}, "r/x"),
    "the first rule": ("e=r/x;e=r/y", {}, "r/x"),
    "escapes": (r"e=r/x\;y=z\q", {}, r"r/x;y=z\q"),
    "with stdout": ("_condor_stdout=r/x", {"output": "e"}, "r/x"),
    "streamed": ("e=r/x", {"stream_error": "true"}, "e"),
    "no transfer": ("e=r/x", {"should_transfer_files": "NO"}, "e"),
    "transfer not needed": ("e=r/x", {"should_transfer_files": "IF_NEEDED"}, "e"),
    "transfer needed": (
        "e=r/x",
        {"should_transfer_files": "IF_NEEDED", "+FileSystemDomain": '"elsewhere"'},
        "r/x",
    ),
    "a file by its base name": ("f=g;g=r/f", LISTED, "e"),
    "a file by its listed name": ("a/f=r/f", LISTED, "e"),
    "a file that keeps its path": ("a=r", LISTED | {"preserve_relative_paths": "true"}, "e"),
}


@pytest.fixture(scope="module")
def ended(pool, tmp_path_factory):
    jobs = {}
    with pool.aimed():
        for name, (rules, commands, _) in CASES.items():
            with chdir(tmp_path_factory.mktemp("remap")):
                os.mkdir("r")
                job = JOB | commands | {"transfer_output_remaps": f'"{rules}"'}
                loaded = load(job)
                [row] = loaded.rows
                Submission(loaded.description, [(0, row)], None).send(htcondor2.Schedd())
                jobs[name] = (job, loaded.description, row)
    wait_for(lambda: not pool.queue(), "the jobs' end")
    return jobs


@pytest.mark.parametrize("name", CASES)
def test_files_are_found_where_they_land(ended, name):
    job, description, row = ended[name]
    path = paths.written_files(job, description.folder)["error"]
    assert path == os.path.join(description.folder, CASES[name][2])
    outputs = products.Products(Recipe(description, {}, None)).of(0, row).outputs
    assert [_text(file) for file in (path, *outputs)] == ["E\n", "F\n"][
        : 1 + ("transfer_output_files" in job)
    ]


def _text(path):
    with open(path) as file:
        return file.read()


@pytest.mark.parametrize("bundle", [1, 2])
def test_failures_and_logs_show_a_remapped_stderr(pool, make_htco, bundle):
    htco = make_htco(pool, poll_seconds=2)
    htco.write("fail.sh", "#!/bin/sh\necho the real output; echo the real error >&2; exit 1\n")
    htco.write(
        "r.sub",
        f"executable = fail.sh\n{SMALL}should_transfer_files = YES\nerror = e$(Process).txt\noutput = o\n"
        'transfer_output_remaps = "e$(Process).txt=errors/e$(Process).txt; o=o.$(Process)"\nqueue 2\n',
    )
    result = htco("run", "r.sub", "--bundle", bundle, "--retries", 1, "--backoff-seconds", 0, check=False)
    assert (result.returncode, "overwrite" in result.stderr) == (1, False)
    assert (htco.work / "errors/e1.txt").read_text() == "the real error\n"
    assert [group["stderr"] for group in htco.json("failures", "r")] == ["the real error\n"]
    assert htco.json("logs", "r", 1)["stdout"] == "the real output\n"
    for attempt in (1, 2):
        assert htco.json("logs", "r", 1, "--attempt", attempt)["stderr"] == "the real error\n"
