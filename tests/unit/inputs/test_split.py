"""`--split`, and lists of files in commands."""

import random
import subprocess
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import inputs
from orchestrator.condor.language import lists
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.core.sweeps import splitting
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Block, Description, Row
from orchestrator.errors import InputError

NASTY = ["/a b/it's.txt", '/say "hi", ok', "/$HOME/`x`;\\", "/$(Process)", "/plain"]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name, size in {"a.root": 90, "b c.root": 50, "d.root": 40}.items():
        (tmp_path / "data" / name).write_text("x" * size)
    return tmp_path / "data"


def loaded(commands=None, **how):
    source = inputs.load({"executable": "/bin/echo"} | (commands or {}), **how).in_parts()
    return source.description, list(source.rows)


@given(st.integers(-(10**20), 10**20), st.integers(1, 10**20), st.integers(1, 60))
def test_parts_cover_a_range_exactly_once(start, size, parts):
    spans = splitting.of_range(range(start, start + size), parts)
    lengths = [span.stop - span.start for span in spans]
    assert [start, *(span.stop for span in spans)] == [*(span.start for span in spans), start + size]
    assert (len(spans), min(lengths) > 0, max(lengths) - min(lengths) <= 1) == (min(parts, size), True, True)


def unequal(kind, chance):
    if kind == "the worst for a greedy rule":
        return [10**6 * size for size in (*range(30, 60), *range(30, 60), 30)] + [1] * 239
    draw = {
        "log-normal": lambda: chance.lognormvariate(15, 1.2),
        "Pareto": lambda: 10**5 * chance.paretovariate(1.1),
        "six decades": lambda: 10 ** chance.uniform(3, 9),
        "two sizes": lambda: chance.choice([10**9, 10**6]) * chance.uniform(0.5, 1),
    }[kind]
    return [int(draw()) for _ in range(300)]


@pytest.mark.parametrize(
    "kind", ["log-normal", "Pareto", "six decades", "two sizes", "the worst for a greedy rule"]
)
def test_300_unequal_files_are_within_five_percent_of_the_best_possible(kind):
    for seed in range(10):
        sizes = {f"f{at}": size for at, size in enumerate(unequal(kind, random.Random(seed)))}
        parts = splitting.of_files(sizes, 30)
        no_split_beats = max(max(sizes.values()), sum(sizes.values()) / 30)
        assert (len(parts), sorted(chain(*parts))) == (30, sorted(sizes))
        assert max(sum(map(sizes.get, part)) for part in parts) <= 1.05 * no_split_beats


def test_earlier_parts_stay_and_new_files_make_parts_of_a_like_size():
    sizes = dict.fromkeys("abcdwxyz", 10)
    assert splitting.of_files(sizes, 2, [["a", "b"], ["c", "d", "gone"], ["lost"]]) == [
        ["a", "b"], ["c", "d"], ["w", "y"], ["x", "z"]
    ]  # fmt: skip


def test_a_split_multiplies_with_a_grid():
    _, rows = loaded(grid=["m=1,2"], split="0..10", parts=2)
    assert [" ".join(row.params.values()) for row in rows] == ["1 0 5", "1 5 10", "2 0 5", "2 5 10"]
    assert [row.params for row in loaded(split=range(-1, 1), parts=9)[1]] == [
        {"start": "-1", "stop": "0"},
        {"start": "0", "stop": "1"},
    ]


@pytest.mark.parametrize(
    ("mode", "words", "sent"),
    [
        ("NO", ["data/b c.root", "data/d.root"], None),
        ("IF_NEEDED", ["data/b c.root", "data/d.root"], "data/b c.root, data/d.root"),
        ("YES", ["b c.root", "d.root"], "data/b c.root, data/d.root"),
    ],
)
def test_a_job_gets_its_files_under_the_names_that_it_can_open(mode, words, sent):
    description, rows = loaded(
        {"arguments": "$(files)", "should_transfer_files": mode}, split="./data/*", parts=2
    )
    job = expand_item(description, 1, rows[1], ["arguments", "transfer_input_files"], first_cluster=1)
    assert (split_arguments(job["arguments"]), job.get("transfer_input_files")) == (words, sent)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"split": "data/*.csv", "parts": 2}, "matches no file"),
        ({"split": "data", "parts": 2}, "write 'data/\\*'"),
        ({"split": "0..1e6", "parts": 2}, "not a range"),
        ({"split": "0:100", "parts": 2}, "not a range"),
        ({"split": "0..1,000", "parts": 2}, "not a range"),
        ({"split": "5..5", "parts": 2}, "STOP above START"),
        ({"split": range(0, 9, 2), "parts": 2}, "no step"),
        ({"split": "0..9"}, "go together"),
        ({"split": "0..9", "parts": "0"}, "no number of parts"),
        ({"split": "0..99999999999", "parts": 10**10}, "more than 10,000,000 items"),
        ({"split": "0..9", "parts": 2, "grid": ["Start=1"]}, "so does a column"),
    ],
)
def test_a_bad_split_is_refused_with_its_remedy(how, message):
    with pytest.raises(InputError, match=message):
        loaded(**how)


def test_files_that_would_replace_each_other_on_the_node_are_refused(data):
    (data / "more").mkdir()
    (data / "more/a.root").touch()
    with pytest.raises(InputError, match="have the same name"):
        loaded({"should_transfer_files": "YES"}, split="data/**/*.root", parts=1)


def with_outputs(commands, name, paths):
    description = Description(folder="/", environment={}, blocks=(Block(commands=commands),))
    row = Row(macros={PARENT_OUTPUTS: lists.as_macro(paths)})
    return expand_item(description, 0, row, [name], first_cluster=1)[name]


@pytest.mark.parametrize("paths", [NASTY, NASTY[:1], NASTY[-1:], []])
@pytest.mark.parametrize(
    "text", ["-o $(ParentOutputs) x", '"-o $(ParentOutputs) x"', "\"-o '$(ParentOutputs)' x\""]
)
def test_each_file_is_one_whole_word(text, paths):
    assert split_arguments(with_outputs({"arguments": text}, "arguments", paths)) == ["-o", *paths, "x"]


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_each_file_is_one_word_of_a_shell_line(quote):
    line = f"printf '%s\\n' {quote}$(ParentOutputs){quote}"
    as_word = line.replace("'", "''").replace('"', '""')
    in_arguments = {"executable": "/bin/bash", "arguments": f"\"-ec '{as_word}'\""}
    for words in (
        ["-c", with_outputs({"shell": line}, "shell", NASTY)],
        split_arguments(with_outputs(in_arguments, "arguments", NASTY)),
    ):
        assert subprocess.run(["sh", *words], capture_output=True, text=True).stdout.splitlines() == NASTY


def test_elsewhere_it_stays_a_list():
    paths = ["/a b", "/c"]
    assert (
        with_outputs({"transfer_input_files": "x, $(ParentOutputs)"}, "transfer_input_files", paths)
        == "x, /a b, /c"
    )
    assert split_arguments(with_outputs({"arguments": "--in=$(ParentOutputs)"}, "arguments", paths)) == [
        "--in=/a b, /c"
    ]


def test_a_macro_function_takes_one_file_and_refuses_several():
    commands = {"arguments": "$Fnx(ParentOutputs) $(ParentOutputs)"}
    assert split_arguments(with_outputs(commands, "arguments", ["/d/a b.txt"])) == ["a b.txt", "/d/a b.txt"]
    with pytest.raises(InputError, match="takes only one"):
        with_outputs(commands, "arguments", ["/d/a", "/d/b"])
