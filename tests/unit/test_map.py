"""What `map` makes of commands and functions, without a pool."""

import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.calls import fingerprints
from orchestrator.condor.language import quoting
from orchestrator.condor.language.expansion import Expansion, expand_item
from orchestrator.core.sweeps.description import Block, Description, Recipe, Row
from orchestrator.errors import InputError
from orchestrator.inputs.mapped import call_inputs, commands, functions, parcels
from orchestrator.inputs.mapped.commands import Typed
from orchestrator.probe import packs
from orchestrator.wording import worded
from tests.pool.private_pool import CHECKOUT


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(site=None, **typed):
    return commands.describe("x", commands.read(Typed(**typed), site or {}, None))


def test_any_value_reaches_the_command_as_one_word():
    mapped = described(words=["printf", "%s\\0", "{v}", "a {v}${v}"], grid=["v=1"])
    mapped.write_start()
    pieces = st.sampled_from(
        [*"$$(){}'\"\\ \t\n\r\x01\x10\x1f;#,=%é␛", "$(v)", "$(DOLLAR)", "$ENV(HOME)", "012"]
    )

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.lists(pieces, max_size=6).map("".join))
    def check(value):
        row = Row(params={"v": value})
        job = expand_item(mapped.source.description, 0, row, ["executable", "arguments"], first_cluster=1)
        printed = subprocess.check_output([job["executable"], *quoting.split_arguments(job["arguments"])])
        assert printed.decode().split("\0") == [value, f"a {value}${value}", ""]

    check()


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"words": ["echo", "{mas}"], "grid": ["mass=1"]}, r"only \{mass\}, \{index\}. .* write \{\{mas\}\}"),
        ({"words": ["echo", '{"a":{"b":1}}']}, "each literal brace twice"),
        ({"words": ["ls | wc"]}, "No shell reads"),
        ({"words": ["echo"], "assignments": ["args=1"]}, "sets arguments itself"),
        ({"words": ["echo"], "grid": ["a=1", "A=2"]}, "Two columns"),
        ({"lines": os.devnull}, "has no commands"),
        ({"lines": "absent.txt"}, "absent.txt"),
        ({}, "either a command"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(typed, words):
    with pytest.raises(InputError, match=words):
        described(**typed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_commands_is_read_as_it_was_saved(tmp_path, encoding):
    (tmp_path / "jobs.txt").write_bytes(
        "#!/bin/sh\r\necho µ\r\n\r\n  a \\\r\nb\r\necho \\\\\r\nlast".encode(encoding)
    )

    rows = described(lines="jobs.txt").source.rows

    assert [row.params["command"] for row in rows] == ["echo µ", "a b", "echo \\\\", "last"]


def test_the_users_assignment_beats_the_sites():
    site = {"RequestMemory": "1G", "+Flavour": '"short"'}

    mapped = described(site, words=["true"], grid=["m=4G"], assignments=["request_memory={m}"])

    row = next(mapped.source.rows)
    job = expand_item(mapped.source.description, 0, row, ["request_memory", "MY.Flavour"], first_cluster=1)
    assert job == {"request_memory": "4G", "MY.Flavour": '"short"'}


SCRIPT = """
import dataclasses, enum, typing
from orchestrator.calls import fingerprints, pickling
class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass
class Cut(typing.Generic[typing.TypeVar("T")]):
    low: int = 1
    def passes(self, x): return x > self.low
NAMES = {"alpha", "beta", "gamma", "delta"}
unused = 1
def helper(x): return helper(x - 1) if x else 3
def outer(offset):
    return lambda x, k=2: (x in {"p", "q"}, Cut().passes(x), helper(x), NAMES, Kind.A, offset, k, x.unused)
pickling.dumps(Cut())
"""


def fingerprint_of(script):
    names = {"__name__": "__main__"}
    exec(script, names)
    return fingerprints.of_function(names["outer"](names.get("OFFSET", 1)))


def test_a_fingerprint_is_the_same_in_every_process():
    script = f"{SCRIPT}print(fingerprints.of_function(outer(1)))"
    environments = [os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(CHECKOUT)} for seed in "123"]

    assert (
        len({subprocess.check_output([sys.executable, "-c", script], env=env) for env in environments}) == 1
    )


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("class Kind", "# a comment\n\nclass Kind", False),
        ("unused = 1", "unused = 2", False),
        ("pickling.dumps(Cut())", "", False),
        ("else 3", "else 4", True),
        ("x > self.low", "x >= self.low", True),
        ("low: int = 1", "low: int = 2", True),
        ('"delta"', '"omega"', True),
        ("A = 1", "A = 2", True),
        ("k=2", "k=3", True),
        ("unused = 1", "OFFSET = 2", True),
    ],
)
def test_what_counts_as_a_change_of_the_function(old, new, counts):
    assert (fingerprint_of(SCRIPT.replace(old, new)) != fingerprint_of(SCRIPT)) is counts


def test_inputs_keep_their_rows_and_share_files(tmp_path):
    inputs = [*range(6000), {"mass": 1.5, "tag": None}, {"data": [1]}, "two\nlines", 1.0, "1", True]

    first = list(call_inputs.rows_of(tmp_path, call_inputs.keyed(iter(inputs))))
    again = list(call_inputs.rows_of(tmp_path, call_inputs.keyed(reversed(inputs))))

    assert again[::-1] == first
    assert len(list(tmp_path.glob("inputs-*"))) == 2
    assert len({tuple(row.macros.values()) for row in first}) == len(inputs)
    assert first[6000].params == {"mass": "1.5", "tag": ""}
    assert [row.params["input"][:4] for row in first[6001:]] == ["dict", "str-", "1.0", "1", "True"]


@pytest.mark.parametrize(
    ("function", "inputs", "words"),
    [
        (abs, [], "no inputs"),
        (abs, "abc", "not one str"),
        ([1], abs, "function first"),
        (abs, [1, threading.Lock()], "Input 1 cannot be pickled"),
        (threading.Lock().locked, [1], "function cannot be pickled"),
    ],
)
def test_what_cannot_be_mapped_is_refused(function, inputs, words):
    with pytest.raises(InputError, match=words):
        functions.describe("x", parcels.of(function), call_inputs.keyed(inputs), None, {}, ())


def test_a_folder_that_others_can_write_is_not_used(tmp_path):
    (tmp_path / ".htco/map/x").mkdir(parents=True)
    (tmp_path / ".htco/map/x").chmod(0o770)

    with pytest.raises(InputError, match="does not trust"):
        functions.describe("x", parcels.of(abs), call_inputs.keyed([1]), None, {}, ())


def test_a_torn_record_spoils_no_other(tmp_path):
    whole = b"a 3\none"
    for cut in range(len(b"b 3\ntwo")):
        (tmp_path / "pack").write_bytes(whole + b"b 3\ntwo"[:cut])
        pack, known = packs.open_to_add("pack")
        with pack:
            packs.add(pack, "c", pack.fileno(), *known["a"])

        assert (tmp_path / "pack").read_bytes() == whole + b"c 3\none"


def test_a_star_import_leaves_pythons_map_alone():
    names = {}
    exec("from orchestrator import *", names)

    assert "submit" in names
    assert "map" not in names


def test_an_instruction_for_disbatch_is_refused(tmp_path):
    (tmp_path / "tasks").write_text("echo 1\n#DISBATCH BARRIER\necho 2\n")
    with pytest.raises(InputError, match="line 2 is an instruction for disBatch"):
        list(commands.read(Typed(lines=str(tmp_path / "tasks")), {}, None).params)


def test_a_message_in_python_names_keywords_but_keeps_commands_and_users_text():
    text = "Give --as-typed or --no-probe, use --bundle 1 and --max-queued. "
    kept = "`htco run --again` has '--name x' --fast."
    assert worded(text + kept) == "Give as_typed=True or probe=False, use bundle=1 and max_queued=. " + kept


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            ["$(a)", "$(b)", "$(Process)", "$(m)", "{", "}", "{0}", " ", "$(DOLLAR)", "$(no)", "x"]
        ),
        min_size=1,
    ),
    st.booleans(),
)
def test_a_template_gives_what_htcondor_expands(parts, literal):
    text = "".join(parts)
    blocks = [
        Block(commands={"arguments": text + more, "m": "$(a)-$(Cluster)"}, literal=literal)
        for more in ("", "$(no:)")
    ]
    quick, slow = (
        Expansion(Recipe(Description(folder="/", environment={}, blocks=(block,)), {}, None), ["arguments"])
        for block in blocks
    )
    for index, (a, b) in enumerate([("1", "x.y"), ("-2", "d/e"), ("3", "")]):
        assert quick.of(index, Row(params={"a": a, "b": b})) == slow.of(index, Row(params={"a": a, "b": b}))
