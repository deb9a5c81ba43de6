"""`htco map` with commands, on the real pool."""

import csv
import json
import shutil
import sys

import pytest

from tests.pool.private_pool import CHECKOUT, run

SHOW = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = [
    "a  b",
    "",
    'it\'s "so"',
    "$(Process) $$(Name) $(DOLLAR) $HOME `id` $",
    "two\nlines\n",
    "back\\n\\",
    "␛012 µ",
    "-n",
]


def stdouts(htco, name):
    return [htco.json("logs", f"{name}:{item['index']}")["stdout"] for item in htco.json("items", name)]


@pytest.mark.parametrize("bundle", [1, 4])
def test_a_value_stays_one_literal_word(htco, bundle):
    with (htco.work / "values.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "n"), *((value, 1) for value in AWKWARD)])
    command = [sys.executable, "-c", f"pass\n{SHOW}", "{input}", "$${input}(x)", "{{index}}={index}", "{ }"]

    htco("map", "--name", "words", "--bundle", bundle, "--table", "values.csv", "--", *command)

    assert list(map(json.loads, stdouts(htco, "words"))) == [
        [value, f"$${value}(x)", f"{{index}}={index}", "{ }"] for index, value in enumerate(AWKWARD)
    ]
    assert [item["params"]["input"] for item in htco.json("items", "words")] == AWKWARD


def test_lines_run_as_if_typed_and_the_environment_stays_out_of_the_ad(htco):
    htco.env |= {"SECRET": "s3cr3t 'x'\ny", "BASH_FUNC_greet%%": '() { echo "hello $1"; }'}
    lines = (
        '# three\r\nprintf %s "$SECRET"\r\n\r\ngreet you | \\\r\n tr a-z A-Z\r\npwd; echo oh >&2; exit 3\r\n'
    )

    ended = htco("map", "--commands", "-", input=lines, check=False)

    assert ended.returncode == 1
    assert "2 done, 1 failed" in ended.stdout
    assert stdouts(htco, "commands") == ["s3cr3t 'x'\ny", "HELLO YOU\n", f"{htco.work}\n"]
    assert htco.json("logs", "commands:2")["stderr"] == "oh\n"
    ads = htco.pool.run("condor_history", "-long").stdout
    assert "commands" in ads
    assert "s3cr3t" not in ads
    assert b"s3cr3t" not in (htco.home / "state.db").read_bytes()
    assert (htco.work / ".htco/map/commands").stat().st_mode & 0o077 == 0


def test_it_lives_like_any_sweep(htco):
    htco.write("go.sh", '#!/bin/sh\necho "$1 $TAG" >> ledger\n')
    htco.env["TAG"] = "first"
    htco("map", "--grid", "n=1..3", "--", "./go.sh", "{n}")

    htco.env["TAG"] = "second"
    attached = htco("map", "--grid", "n=1..3", "--", "./go.sh", "{n}", check=False)
    assert (
        attached.returncode,
        "Nothing ran now" in attached.stderr,
        "TAG has changed" in attached.stdout,
    ) == (1, True, True)
    assert "1 item added" in htco("map", "--grid", "n=1..4", "--", "./go.sh", "{n}", check=False).stderr
    htco.write("go.sh", '#!/bin/sh\necho "$1 $TAG fixed" >> ledger\n')
    updated = htco("map", "--update", "--grid", "n=1..4", "--", "./go.sh", "{n}", check=False)
    htco("accept", "go")
    htco("map", "--after-each", "go", "--name", "next", "--", "echo", "{n}")

    assert "1 new, 3 done, of which 3 stale" in updated.stderr
    assert "go.sh was edited" in updated.stderr
    ledger = sorted((htco.work / "ledger").read_text().splitlines())
    assert ledger == ["1 first", "2 first", "3 first", "4 second fixed"]
    assert stdouts(htco, "next") == ["1\n", "2\n", "3\n", "4\n"]


@pytest.mark.parametrize("values", ["a,b", "a b,it's"])
def test_the_printed_file_does_the_same_under_condor_submit(htco, values):
    printed = htco(
        "map",
        "--print",
        "--name",
        "p",
        "--grid",
        f"output={values}",
        "log=p.log",
        "--",
        sys.executable,
        "-c",
        SHOW,
        "{output}",
        "$x",
    )

    htco.pool.submit(printed.stdout, cwd=htco.work)
    htco.pool.run("condor_wait", "-wait", 200, htco.work / "p.log")

    shown = [json.loads((htco.work / f"p.{index}.out").read_text()) for index in (0, 1)]
    assert shown == [[value, "$x"] for value in values.split(",")]
    assert not (htco.work / ".htco/map").exists()


def test_the_example(htco, tmp_path):
    folder = shutil.copytree(CHECKOUT / "examples/map", htco.work / "map")
    htco.write("htco", f'#!/bin/sh\nexec {sys.executable} -P -m orchestrator "$@"\n')

    printed = run(
        ["sh", "commands.sh"], cwd=folder, env=htco.env | {"PATH": f"{htco.work}:{htco.env['PATH']}"}
    ).stdout

    rows = list(csv.DictReader(printed.splitlines()[1:]))
    assert len(rows) == 20
    assert all(abs(float(row["measured"]) - float(row["mass"])) < 0.2 for row in rows)
