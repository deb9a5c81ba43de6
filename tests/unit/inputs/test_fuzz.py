"""Our own parsers yield a result or their own error, whatever they are given.

Valid examples are mutated at random. FUZZ_ROUNDS=100 makes the seeded run a hundred times as long.
"""

import json
import os
import random
from itertools import islice

import pytest

from orchestrator import api
from orchestrator.checks.checker import Checker
from orchestrator.cli.flags import index_ranges
from orchestrator.condor.usage import launch_failure, sample_from_note
from orchestrator.core.group import feed
from orchestrator.core.sweeps.description import Block, Description, Recipe, Row
from orchestrator.core.sweeps.selection import readings
from orchestrator.errors import InputError
from orchestrator.files.records import looks
from orchestrator.files.records.finder import Scope
from orchestrator.inputs import load
from orchestrator.inputs.tables import grid
from orchestrator.options import Options
from tests.fake_schedd import probes_note

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
PIECES = [
    *"\0\n\r\t \"'\\$(){}[],.:;=<>!+-*#@%^_e0159é²٣\udcff\u2028",
    *("..", "$(", "$$(", "$INT(", "$CHOICE(", "$Fn(", "$SUBSTR(", "$ENV(", "@=", "nan", "inf", "null"),
    *("1e999", "1e-999", "1e" + "9" * 30, "9" * 30, "9" * 400, "9" * 5000, "queue ", " in ", "if ", "endif"),
]
SUBMIT_FILES = [
    "arguments = \"a 'b c' $(x)\"\nrequest_memory = 2G\nqueue 2 x in [1:3] (a, b, c)\n",
    "n = 3\nif defined n\n+A = $INT(n,%03d)\nelse\nx = 1\nendif\nqueue $(n)\n",
    "environment @=end\nA=1\n@end\noutput = $Fn(a).o\nqueue a,b from (\n1 2\n3 4\n)\n",
    'max_idle = 5\ntransfer_output_remaps = "a=b;c=d"\nqueue f matching *.sub\n',
]
PROGRAMS = {
    "a.py": """import os, sys, json, subprocess, importlib
from pathlib import Path
from .lib import b as c
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))
data = Path(os.environ.get("DATA", "~/data")) / f"in_{sys.argv[1]:>03}.txt"
json.load(open("conf/%s.json" % "a")); open("{}/{n}.out".format("res", n=1), mode="w")
subprocess.run(["sh", "-c", "cat a.sh > " + str(data.with_suffix(".x").parent)])
importlib.import_module("a"); os.chdir("."); list(Path(".").glob("*.[ch]"))
""",
    "a.sh": """#!/bin/bash
cd "$(dirname "$0")/." && . ./a.sh; export PYTHONPATH=${PYTHONPATH:-lib}:$PWD
for f in data/*.txt {a,b}.csv; do python3 -m a --in="$f" -o "${f%.txt}.out" 2>&1 | tee -a log; done
case $1 in a|b) env A=1 sh -c 'cat `ls` <(echo $((1 + 2)))' ;; esac
python - <<'END'
open("x[1].txt")
END
""",
    "a.R": 'source("lib/a.R") # a.py\nx <- read.csv(sprintf("in_%03d.csv", n))\nsave(x, file="${D}/*.rda")\n',
}
FEED = {
    "format": 1,
    "service": "ab12",
    "host": "ap1",
    "poll_seconds": 15,
    "is_busy": True,
    "caps": {"ap1": 500},
    "sweeps": [
        {
            "name": "s",
            "schedd": "ap1",
            "state": "active",
            "created_at": 1,
            "counts": {"done": 3},
            "why": "held",
        }
    ],
    "figures": ["threads"],
    "jobs": [{"sweep": 0, "cluster": 4, "proc": 0, "since": 2.5, "host": "n1", "values": [1, None]}],
}


def mutated(chance, text):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        text = text[:start] + chance.choice([*PIECES, ""]) + text[start + chance.choice((0, 0, 1, 2, 6)) :]
    return text


def submit_file(text):
    with open("a.sub", "w", errors="surrogateescape") as file:
        file.write(f"executable = /bin/true\n{text}")
    loaded = load("a.sub")
    checker = Checker(loaded.description, waits=False)
    for index, row in enumerate(islice(loaded.rows, 10)):
        checker.see(index, row)


def dependencies(name):
    def find(text):
        with open(name, "w", errors="surrogateescape") as file:
            file.write(text)
        block = Block(commands={"executable": name, "arguments": "$(n)"})
        recipe = Recipe(Description(folder=os.getcwd(), environment={}, blocks=(block,)), {}, 1)
        rows = [(0, Row(params={"n": "1"}))]
        found = looks.at(recipe, Scope(options=Options(), examples=rows), rows).found[0]
        assert os.path.abspath(name) in [file.path for file in found.shared.files]

    return find


def axis(text):
    list(islice(grid.product(grid.read_grid([text], []), {}), 10))


def choice(text):
    for condition in [
        *(test for one in readings(text, ["done"]) for test in one.where),
        *api.choice(where=text).where,
    ]:
        for value in ("3", "007", "1e5", "a", condition.value):
            condition.holds({condition.name: value})
        assert isinstance(condition.telltale, str)


def note(text):
    launch_failure(text)
    sample_from_note(text)


def members_feed(text):
    feed.parse(text.encode(errors="surrogateescape"))


@pytest.mark.parametrize(
    ("parse", "examples", "count"),
    [
        (submit_file, SUBMIT_FILES, 30),
        *((dependencies(name), [text], 150) for name, text in PROGRAMS.items()),
        (axis, ["seed=1..100", "cut=0..0.3..0.1", 'label="a,b",c', "run=008..010"], 2000),
        (choice, ["mass=3", "seed<=1.5e3", "a!='x y' b>007"], 2000),
        (lambda text: index_ranges([text]), ["3,7,10-19", "1..4"], 500),
        (note, [probes_note(1_700_000_000, 1_700_000_600, final=False)], 2000),
        (members_feed, [json.dumps(FEED)], 2000),
    ],
    ids=["submit files", *PROGRAMS, "grids", "choices", "indexes", "probe notes", "feeds"],
)
def test_a_parser_yields_a_result_or_its_own_error(parse, examples, count):
    for example in examples:
        parse(example)
    chance = random.Random(0)
    crashes = {}
    for _ in range(count * ROUNDS):
        text = mutated(chance, chance.choice(examples))
        try:
            parse(text)
        except (InputError, feed.BadFeedError):
            pass
        except Exception as error:
            crashes.setdefault(repr(error)[-150:], text[:300])
    assert crashes == {}


def test_an_attribute_whose_name_the_bindings_take_only_once_is_refused():
    with pytest.raises(InputError, match=r"name 'MY\.A\^'"):
        submit_file("+A^ = 1\nqueue\n")
