"""Placement, time limits, stragglers and merging, on a real pool with two machines of eight cores."""

import json
import shlex
import shutil
from collections import Counter

import pytest

from tests.pool.command import HTCO
from tests.pool.private_pool import CHECKOUT, run
from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def htco(start_pool, make_htco):
    htco = make_htco(start_pool(second_startd=True), poll_seconds=2, sample_seconds=0.5, period_seconds=3)
    htco.write(
        "gated.sh", '#!/bin/sh\necho "$2" >> "$1.started"\nuntil test -e "$1.go"; do sleep 0.3; done\n'
    )
    return htco


def submit(htco, name, text, *options):
    htco.write(f"{name}.sub", text)
    htco("submit", f"{name}.sub", *options)
    return Watch(htco, name)


def most_at_once(log):
    """By machine, and in all, as the user's own event log tells."""
    host_of, most = {}, Counter()
    for line in log.read_text().splitlines():
        if line.startswith("001 ("):
            host_of[line.split()[1]] = line.partition("alias=")[2].split("&")[0].rstrip(">")
        elif line.startswith(("004 (", "005 (")):
            host_of.pop(line.split()[1], None)
        most |= Counter([*host_of.values(), *["all"] * len(host_of)])
    return dict(most)


@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("two", ["--per-host", "2"], {"localhost": 2, "hostb": 2, "all": 4}),
        ("alone", ["--whole-machine"], {"localhost": 1, "hostb": 1, "all": 2}),
        ("three", ["--max-running", "3"], {"all": 3}),
    ],
)
def test_placement_holds_also_as_slots_are_reused(htco, name, options, most):
    count = 2 * most["all"]
    text = f"executable = gated.sh\narguments = {name} $(Process)\nlog = {name}.log\n{SMALL}queue {count}\n"
    sweep = submit(htco, name, text, "--no-probe", *options)
    wait_for(lambda: ledger(htco.work / f"{name}.started").total() >= most["all"])
    (htco.work / f"{name}.go").touch()
    assert sweep.until_ended().ok
    assert most.items() <= most_at_once(htco.work / f"{name}.log").items()


def test_placement_is_refused_where_it_cannot_be_enforced(htco):
    htco.write("local.sub", "universe = local\nexecutable = /bin/true\nqueue\n")
    result = htco("submit", "local.sub", "--per-host", "2", check=False)
    assert (result.returncode, "--per-host cannot be enforced" in result.stderr) == (2, True)


def test_a_timeout_ends_an_attempt(htco):
    sweep = submit(
        htco, "slow", f"executable = /bin/sleep\narguments = 600\n{SMALL}queue\n", "--timeout", "2"
    )
    assert sweep.until(0, "failed").cause == "timeout"


def test_a_stalled_straggler_is_moved_to_the_other_machine_once(htco):
    htco.write("stall.sh", "#!/bin/sh\ntest $1 != 0 || { echo x >> stalls; exec sleep 100000; }\n")
    sweep = submit(
        htco,
        "stall",
        f"executable = stall.sh\narguments = $(Process)\n{SMALL}queue 7\n",
        "--restart-stragglers",
    )
    wait_for(lambda: ledger(htco.work / "stalls").total() == 2)
    wait_for(lambda: htco.json("diagnose", "stall:0")["straggler"], every_seconds=2)
    first, second = sweep.until(0, "running").attempts
    assert (first.state, first.cause, {first.host, second.host}) == (
        "removed",
        "straggler",
        {"localhost", "hostb"},
    )
    assert first.ended_at <= second.submitted_at
    assert sweep.decisions(0) == [("resubmit", "straggler")]
    htco("cancel", "stall")


def test_a_merge_waits_for_a_repaired_parent_and_gets_its_manifest_with_and_without_file_transfer(htco):
    htco.write("part.sh", "#!/bin/sh\ntest $1 != c -o -e repaired && echo $1\n")
    text = f"executable = part.sh\narguments = $(word)\noutput = $(word).txt\n{SMALL}queue word in a b c\n"
    submit(htco, "words", text)
    shared = submit(
        htco,
        "shared",
        f"executable = /bin/cat\narguments = $(Manifest)\noutput = shared.out\n{SMALL}queue\n",
        "--after",
        "words",
    )
    htco.write(
        "pairs.sh", '#!/bin/sh\ntest "$PWD" = "$_CONDOR_SCRATCH_DIR" && wc -l < "$1" && shift && cat "$@"\n'
    )
    text = (
        "executable = pairs.sh\narguments = $(Manifest) $(ParentOutputs)\n"
        f"output = pairs.$(Process).out\n{SMALL}"
        "should_transfer_files = YES\ntransfer_input_files = $(ParentOutputs)\nqueue\n"
    )
    pairs = submit(htco, "pairs", text, "--after", "words", "--fan-in", "2")
    pairs.until(0, "done")
    wait_for(lambda: "1 item of words ended without being done" in (shared.status().reason or ""))
    assert (shared.counts(), pairs.counts()) == ({"pending": 1}, {"done": 1, "pending": 1})
    (htco.work / "repaired").touch()
    htco("retry", "words")
    assert shared.until_ended().ok
    assert pairs.until_ended().ok
    lines = map(json.loads, (htco.work / "shared.out").read_text().splitlines())
    assert [(line["params"], line["stdout"]) for line in lines] == [
        ({"word": w}, f"{htco.work}/{w}.txt") for w in "abc"
    ]
    assert [(htco.work / f"pairs.{index}.out").read_text().split() for index in (0, 1)] == [
        ["2", "a", "b"],
        ["1", "c"],
    ]


def test_the_example_splits_bundles_merges_and_equals_a_serial_run(htco, tmp_path):
    folder = shutil.copytree(CHECKOUT / "examples/primes", tmp_path / "primes")
    htco.write("htco", f'#!/bin/sh\nexec {shlex.join(HTCO)} "$@"\n')
    result = run(["./run.sh"], cwd=folder, env=htco.env | {"PATH": f"{htco.work}:{htco.env['PATH']}"})
    assert "equals the serial one: 283146 " in result.stdout  # that many primes are below 4,000,000
    assert "Warning" not in result.stderr
    assert len({item.attempts[0].job_id for item in Watch(htco, "parts").items()}) == 8
