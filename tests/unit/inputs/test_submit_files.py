"""Reading descriptions. tests/pool/test_same_jobs.py compares the results with condor_submit's."""

import os
from pathlib import Path

import classad2
import htcondor2
import pytest

from orchestrator.condor.language.expansion import expand_item
from orchestrator.errors import InputError
from orchestrator.inputs import load


def expanded(loaded, command="arguments", **options):
    return [
        expand_item(loaded.description, index, row, [command], first_cluster=7, **options).get(command)
        for index, row in enumerate(loaded.rows)
    ]


TEXT = "# 注释\narguments = 中 \\\n  $(Item)\nqueue in (\na\nb\n)"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        "# 注释\n".encode("gbk") + TEXT.encode(),
    ],
)
def test_any_editors_way_of_saving(write, content):
    assert expanded(load(write("a.sub", content))) == ["中 a", "中 b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\noops\nqueue", "a.sub, line 2: HTCondor stops at 'oops'"),
        ("if true\nerror : no samples\nendif\nqueue", "line 2: .*no samples"),
        ("if true\na = 1", "never closed"),
        ("if true\nqueue\nendif", "no queue statement inside"),
        ("JOB A a.sub", "is a DAG"),
        ("include : a.sub\nqueue", "Does a file include itself"),
        ("include : nope\nqueue", "line 1: nope cannot be read"),
        ("queue 0", "queues no jobs"),
        ("queue matching *.nope", "queues no jobs"),
        ("queue many", "`many` is not a number of jobs"),
        ("queue -1", "not a number of jobs"),
        ("queue 10000001", "more than 10,000,000 items"),
        ("queue 4000000 in a b c", "more than 10,000,000 items"),
        ("queue in (a\nb", "never closed"),
        ("queue in [::-1] a b", "not a slice"),
        ("queue from nope.txt", "nope.txt cannot be read"),
        ("queue from /bin/false |", "failed with status 1"),
        pytest.param("queue in " + "x" * 70_000, "longer than 65,536 bytes", id="long item"),
        ("a = $(b)\nb = $INT(a)\nqueue", "in terms of itself"),
        ("a = $(b)\nb = $(a)\nif $(a)\nendif\nqueue", "in terms of itself"),
        ("queue x in $(DOLLAR)(x)", "in terms of itself"),
        ("universe = $(u)\nqueue u in local vanilla", "universe varies"),
        ("max_idle = lots\nqueue", "not a whole number"),
        ("shell @=end\na\nb\n@end\nqueue", "line breaks"),
        (b"arguments = caf\xe9\nqueue", "line 1 is not UTF-8"),
    ],
)
@pytest.mark.timeout(60, method="thread")
def test_a_refusal_gives_the_reason(write, text, message):
    with pytest.raises(InputError, match=message):
        list(load(write("a.sub", text)).rows)


def test_files_and_commands_are_read_once(write):
    write("list", "a\nb\n")
    write("make", "#!/bin/sh\necho ran >> ledger\necho tag = v1\n")
    loaded = load(
        write("a.sub", "include command : ./make\narguments = $(tag) $(Item)\nqueue\nqueue from list")
    )
    write("list", "changed\n")
    assert expanded(loaded) == ["v1 ", "v1 a", "v1 b"]
    assert Path("ledger").read_text() == "ran\n"


def test_an_include_can_cache_its_command(write):
    write("a.sub", "include command into cache : /bin/echo n = 2\nqueue $(n)")
    assert len(list(load("a.sub").rows)) == 2
    write("cache", "n = 3")
    assert len(list(load("a.sub").rows)) == 3


def test_blank_lines_are_not_items_and_short_rows_are_empty(write):
    write("list", "a 1\n\nb\n\n")
    loaded = load(write("a.sub", "arguments = $(x):$(y):$(Row)\nqueue x,y from list"))
    assert expanded(loaded) == ["a:1:0", "b::2"]
    assert "Blank lines" in loaded.warnings[0]


def test_from_table(write):
    write("t", "a,b\n1,x y\n2,z\n")
    assert expanded(load(write("a.sub", "arguments = $(b)$(a)\nqueue from table t"))) == ["x y1", "z2"]


def test_a_file_without_a_queue_statement_runs_one_job(write):
    loaded = load(write("a.sub", "arguments = a"))
    assert (expanded(loaded), loaded.name) == (["a"], "a")
    assert "no queue statement" in loaded.warnings[0]


def test_many_statements_share_a_cluster(write):
    loaded = load(write("a.sub", "".join(f"arguments = {n}\nqueue\n" for n in range(300))))
    assert len(loaded.description.blocks) == 1
    assert expanded(loaded) == list(map(str, range(300)))


@pytest.mark.parametrize(
    ("commands", "kept"),
    [
        ({}, set()),
        ({"arguments": "$ENV(MY_A)"}, {"MY_A"}),
        ({"getenv": "my_*, !MY_B"}, {"MY_A"}),
        ({"getenv": "True"}, {"MY_A", "MY_B", "SECRET"}),
        ({"getenv": "false"}, set()),
    ],
)
def test_only_the_environment_in_use_is_kept(monkeypatch, commands, kept):
    names = {"MY_A", "MY_B", "SECRET"}
    for name in names:
        monkeypatch.setenv(name, "1")
    assert load(commands).description.environment.keys() & names == kept


def test_an_item_expands_in_the_sweeps_environment_and_folder(monkeypatch):
    monkeypatch.setenv("SAMPLE", "then")
    loaded = load({"arguments": "$ENV(SAMPLE) $Ff(f)", "f": "x.dat"})
    folder = os.getcwd()
    monkeypatch.setenv("SAMPLE", "now")
    monkeypatch.chdir("/")
    assert expanded(loaded) == [f"then {folder}/x.dat"]


@pytest.mark.parametrize("value", ["a\nb", "caf\udce9"])
def test_a_variable_that_cannot_be_expanded_is_refused(monkeypatch, value):
    monkeypatch.setenv("SAMPLE", value)
    with pytest.raises(InputError, match=r"\$ENV\(SAMPLE\)"):
        load({"arguments": "$ENV(SAMPLE)"})


def test_the_clock_is_not_part_of_the_blocks():
    description = load({"arguments": "$(SUBMIT_TIME)"}).description
    assert description.blocks[0].commands == {"arguments": "$(SUBMIT_TIME)"}


def test_changes_follow_aliases_and_former_values():
    loaded = load({"args": "a $(m)"}, [{"m": 1}])
    assert expanded(loaded, changes={"arguments": "$(arguments) b", "m": "2"}) == ["a 2 b"]


def test_python_values_become_text():
    loaded = load(
        {"arguments": "$(a)", "+E": classad2.ExprTree("1 + 2"), "request_cpus": 2, "rank": "a +\n b"},
        ({"a": value} for value in [1, 0.5, Path("p"), "x y", "$(Process)"]),
    )
    assert expanded(loaded) == ["1", "0.5", "p", "x y", "4"]
    assert loaded.description.blocks[0].commands.items() >= {("MY.E", "1 + 2"), ("rank", "a + b")}


@pytest.mark.parametrize(
    "queue", ["x in a b", "x in (a\nb\n)", "x from (\na\nb\n)", "x from [1:] (\nz\na\nb\n)"]
)
def test_a_submit_objects_own_items(queue):
    assert expanded(load(htcondor2.Submit(f"arguments = $(x)\nqueue 2 {queue}\n"))) == ["a", "a", "b", "b"]


def test_item_data_replaces_a_submit_objects_items():
    assert expanded(load(htcondor2.Submit("arguments = $(Item)\nqueue in a b"), ["c"])) == ["c"]


@pytest.mark.parametrize(
    ("itemdata", "message"),
    [
        ([], "empty"),
        ({"a": 1}, "not one dict"),
        ([{"a": [1]}], "Item 0's a is a list"),
        ([{"a": "1"}, {"a": "x\nexecutable = /bin/rm"}], "Item 1, column a: .* a line break"),
        ([{"a b": 1}], "no macro name"),
        ([{"a": 1}, {"a": 1, "output": "o"}], "item 0 does not"),
    ],
)
def test_bad_item_data(itemdata, message):
    with pytest.raises(InputError, match=message):
        list(load({"executable": "x"}, itemdata).rows)


def test_a_dicts_value_cannot_add_a_command():
    commands = load({"arguments": "a\nexecutable = /bin/rm"}).description.blocks[0].commands
    assert list(commands) == ["arguments"]
