"""Which changes make a done item stale, and which must not. The files are real, and the jobs only pretend."""

import json
import os
import threading
import time

import pytest

from orchestrator.core.polling.evidence import Phase
from orchestrator.errors import InputError
from orchestrator.files.records import disk
from orchestrator.system import patience
from tests.service.rig import Rig
from tests.service.test_merge import finish

FIT = """#!/usr/bin/env python3
import json, sys
from mylib import model  # see plot.py
config = json.load(open("config.json"))
"""
PROJECT = {
    "fit.py": FIT,
    "config.json": '{"table": "calib.txt"}',
    "calib.txt": "1",
    "mylib/__init__.py": "",
    "mylib/model.py": "from . import units\nSCALE = 1\nif __name__ == '__main__':\n    open('notes.txt')\n",
    "mylib/units.py": "GEV = 1",
    "mylib/unused.py": "",
    "plot.py": "import mylib.unused",
    "notes.txt": "fit.py is slow",
    "data/in_0.txt": "0",
    "data/in_1.txt": "1",
    "run.sh": '#!/bin/sh\n# see plot.py\necho notes.txt\npython fit.py "$@"\n',
}
REACHED_BY_FIT = {
    "fit.py",
    "config.json",
    "calib.txt",
    "mylib/__init__.py",
    "mylib/model.py",
    "mylib/units.py",
}


@pytest.fixture
def rig(tmp_path):
    """Finding dependencies is the same on both databases, and a project should not hold the state folder."""
    (tmp_path / "project").mkdir()
    rig = Rig(tmp_path, cap=10)
    rig.folder = tmp_path / "project"
    write(rig, PROJECT)
    return rig


def write(rig, files):
    for name, text in files.items():
        (path := rig.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        path.chmod(0o755 if path.read_bytes().startswith((b"#!", b"\x7fELF")) else 0o644)


def shell(line):
    return {
        "executable": "/bin/sh",
        "arguments": "\"-c '{}'\"".format(line.replace("'", "''").replace('"', '""')),
    }


def telling_files(rig):
    """Edit each file in turn, and return those that make an item stale."""
    found = set()
    for path in [path for path in rig.folder.rglob("*") if path.is_file()]:
        content = path.read_bytes()
        path.write_bytes(content + b"\nx = 1\n")
        found |= {str(path.relative_to(rig.folder))} if rig.stale() else set()
        path.write_bytes(content)
    assert rig.stale() == {}
    return found


@pytest.mark.parametrize(
    ("job", "more"),
    [
        ({"executable": "fit.py"}, ()),
        ({"executable": "/usr/bin/python3", "arguments": "-u -W ignore fit.py"}, ()),
        ({"executable": "/usr/bin/python3", "arguments": "-m fit"}, ()),
        ({"executable": "/usr/bin/env", "arguments": "A=1 nice -n 5 ./run.sh"}, ["run.sh"]),
        (
            {"executable": "run.sh", "transfer_input_files": "fit.py, data"},
            ["run.sh", "data/in_0.txt", "data/in_1.txt"],
        ),
        ({"executable": "run.sh", "input": "notes.txt"}, ["run.sh", "notes.txt"]),
        ({"executable": "fit.py", "container_image": "data/in_0.txt"}, ["data/in_0.txt"]),
        ({"executable": "/bin/sh", "arguments": "../run.sh", "initialdir": "mylib"}, None),
        ({"shell": "./run.sh | cat"}, ["run.sh"]),
        (shell("A=1 python fit.py --table=data/in_0.txt"), ["data/in_0.txt"]),
        (shell("cd mylib; cd ..; sh -c './run.sh | cat' > plot.py"), ["run.sh"]),
        (shell("python -c 'import fit'"), ()),
        (shell("P=fit; x=`python ${P}.py`"), ()),
    ],
)
def test_a_program_is_found_wherever_it_stands(rig, job, more):
    rig.add("s", 1, job)
    rig.run_out()
    assert telling_files(rig) == ({"run.sh"} if more is None else REACHED_BY_FIT | set(more))


@pytest.mark.parametrize(
    ("name", "text", "reached"),
    [
        ("p.py", 'open(f"data/in_{m}.txt")', ["data/in_0.txt", "data/in_1.txt"]),
        (
            "p.py",
            'import os\nload(os.path.join("data", "in_%d.txt" % m))',
            ["data/in_0.txt", "data/in_1.txt"],
        ),
        (
            "p.py",
            'D = Path(__file__).resolve().parent / "data"\n(D / "in_0.txt").read_text()',
            ["data/in_0.txt"],
        ),
        ("p.py", 'for f in Path("data").glob("*1.txt"): pass', ["data/in_1.txt"]),
        ("p.py", 'def f(path="calib.txt"): pass', ["calib.txt"]),
        ("p.py", 'open(os.path.join(sys.argv[1], "calib.txt"))', ["calib.txt"]),
        ("p.py", '"""notes.txt"""\nprint("notes.txt", x["data"], x.get("mylib"), {"data": 1})', []),
        ("p.py", 'open("notes.txt", "w"); plt.savefig(f"data/in_{m}.txt"); os.makedirs("mylib")', []),
        ("p.py", 'os.listdir("."); os.chdir("/tmp"); f"{a}_{b}"', []),
        ("p.py", 'import sys\nsys.path.insert(0, "mylib")\nimport unused', ["mylib/unused.py"]),
        ("p.py", 'os.chdir("data")\nopen("in_0.txt")', ["data/in_0.txt"]),
        (
            "p.py",
            'subprocess.run([sys.executable, "plot.py"])',
            ["plot.py", "mylib/__init__.py", "mylib/unused.py"],
        ),
        ("p.py", 'os.system(f"sort calib.txt > {out}")', ["calib.txt"]),
        ("p.py", 'importlib.import_module("mylib.units")', ["mylib/__init__.py", "mylib/units.py"]),
        ("p.py", 'print "old"\nimport mylib\nopen("calib.txt")', ["mylib/__init__.py", "calib.txt"]),
        ("p.py", '\ufeff# é\r\nopen("calib.txt")\r\n'.encode(), ["calib.txt"]),
        ("p.py", '# coding: latin-1\n# é\nopen("calib.txt")'.encode("latin-1"), ["calib.txt"]),
        ("p.sh", 'cd "$(dirname "$0")/data"\nsort < in_$1.txt', ["data/in_0.txt", "data/in_1.txt"]),
        ("p.sh", 'F="${2:-calib.txt}"\ncase $1 in *) cat "$F";; esac', ["calib.txt"]),
        ("p.sh", "for f in data/*0.txt; do wc $f >> notes.txt; done", ["data/in_0.txt"]),
        (
            "p.sh",
            "python3 - <<EOF\nimport mylib\nEOF\ncp calib.txt notes.txt",
            ["mylib/__init__.py", "calib.txt"],
        ),
        ("p.sh", "export PYTHONPATH=$PYTHONPATH:mylib\npython -m unused", ["mylib/unused.py"]),
        ("p.sh", "N=$((1<<10))\n((N<<=1))\ncat calib.txt", ["calib.txt"]),
        ("p.sh", 'X=$(cat "$(dirname "$0")/calib.txt")', ["calib.txt"]),
        ("p.sh", 'CMD="cat calib.txt"\n$CMD', ["calib.txt"]),
        ("p.sh", "cat data/in_{0,1}.txt", ["data/in_0.txt", "data/in_1.txt"]),
        ("p.sh", "case $1 in\n./run.sh) cat calib.txt;; esac", ["calib.txt"]),
        ("p.sh", "CONFIG_PATH=calib.txt TMPDIR=data true", ["calib.txt"]),
        ("p.sh", "sort --log data/in_0.txt --outdir mylib", ["data/in_0.txt"]),
        ("p.py", 'p.add_argument("--layout", default="calib.txt")', ["calib.txt"]),
        ("p.py", 'for n in ["calib"]:\n open(n + ".txt")', ["calib.txt", "notes.txt"]),
        ("p.py", 'Path("calib").with_suffix(".txt").read_text()', ["calib.txt"]),
        ("p.sh", "for name in calib; do cat $name.txt; done", ["calib.txt"]),
        (
            "p.R",
            '# notes.txt\nx <- read.csv(paste0("data/in_", m, ".txt"))',
            ["data/in_0.txt", "data/in_1.txt"],
        ),
        ("p.C", '// notes.txt\nifstream f("calib.txt"); x.y = 1;', ["calib.txt"]),
        ("p", b"\x7fELF\0\0plot.py\0calib.txt\0data/\0", ["calib.txt", "data/in_0.txt", "data/in_1.txt"]),
    ],
)
def test_what_a_file_mentions(rig, name, text, reached):
    write(rig, {name: text})
    rig.add("s", 1, {"executable": name})
    rig.run_out()
    assert telling_files(rig) - {name} == set(reached)


@pytest.mark.parametrize(
    ("name", "text", "reached"),
    [
        ("p.sh", "cd runs/$1\nperl ../../sim.pl < input.dat > output.dat", {"sim.pl", "runs/1/input.dat"}),
        ("p.py", "os.chdir(os.path.join('runs', sys.argv[1])); open('input.dat')", {"runs/1/input.dat"}),
        ("p.sh", "make -s", {"Makefile", "sim.pl", "calib.txt"}),
    ],
)
def test_a_folder_for_each_run_and_a_makefile_are_followed(rig, name, text, reached):
    write(rig, dict.fromkeys(["sim.pl", "runs/1/input.dat", "runs/1/output.dat", "runs/1/notes"], ""))
    write(rig, {name: text, "Makefile": "all: calib.txt\n\tperl sim.pl\n"})
    rig.add("s", 1, {"executable": name})
    rig.run_out()
    assert telling_files(rig) - {name} == reached


def test_a_script_on_the_users_path_counts_and_so_does_the_path(rig):
    write(
        rig,
        {
            "bin/tool": "#!/bin/sh\n. ./env.sh\ncat $TABLE $DATA/in_0.txt",
            "env.sh": "TABLE=calib.txt",
            "new/tool": "#!",
        },
    )
    job = shell("tool") | {"getenv": "true"}
    login = {"PATH": f"{rig.folder}/bin:/bin", "DATA": "data", "UNUSED": "1"}
    rig.add("s", 1, job, environment=login)
    rig.run_out()
    assert telling_files(rig) == {"bin/tool", "env.sh", "calib.txt", "data/in_0.txt"}
    for changed, expected in (
        ({"UNUSED": "2", "PATH": f"/opt:{login['PATH']}"}, {}),
        ({"DATA": "mylib"}, {0: "DATA has changed in the environment"}),
        ({"PATH": f"{rig.folder}/new"}, {0: f"tool is now {rig.folder}/new/tool"}),
    ):
        rig.add("s", 1, job, environment=login | changed, update=True)
        assert rig.stale() == expected


def test_a_package_counts_by_its_version_and_an_editable_one_by_its_code(rig):
    site = "env/lib/python3.11/site-packages"
    files = {
        "env/pyvenv.cfg": "",
        "env/bin/python": "#!",
        "p.py": "import yaml, mylib2, json",
        "src/mylib2.py": "",
    }
    files |= {f"{site}/yaml/__init__.py": "", f"{site}/PyYAML-6.0.dist-info/RECORD": "yaml/__init__.py,,"}
    write(rig, files | {f"{site}/mine.pth": f"{rig.folder}/src"})
    rig.add("s", 1, shell("source env/bin/activate && python p.py"))
    write(rig, {"env/bin/activate": ""})
    rig.run_out()
    write(rig, {f"{site}/other-1.0.dist-info/RECORD": "other.py,,"})
    assert telling_files(rig) == {"p.py", "src/mylib2.py", "env/bin/python", "env/bin/activate"}
    (rig.folder / site / "PyYAML-6.0.dist-info").rename(rig.folder / site / "PyYAML-6.1.dist-info")
    assert rig.stale() == {0: "the package pyyaml has gone from 6.0 to 6.1"}
    rig.steer("s", "set_options", {"ignore": "pyyaml"}, {})
    assert rig.stale() == {}


@pytest.mark.parametrize(
    ("job", "options", "stale"),
    [
        ({"executable": "fit.py", "arguments": "data/in_$(n).txt"}, {}, [1]),
        ({"executable": "p.py"}, {}, [0, 1]),
        ({"executable": "p.py"}, {"depends": "data/in_{n}.txt"}, [1]),
        ({"executable": "p.py"}, {"ignore": "in_1.*"}, []),
        ({"executable": "fit.py"}, {"depends": "data"}, [0, 1]),
    ],
)
def test_an_input_makes_stale_the_items_that_it_may_reach(rig, job, options, stale):
    write(rig, {"p.py": 'open(f"data/in_{mass}.txt")'})
    rig.add("s", 2, job, **options)
    rig.run_out()
    write(rig, {"data/in_1.txt": "2"})
    assert rig.stale() == dict.fromkeys(stale, "data/in_1.txt was edited")


def test_a_new_file_counts_only_where_the_job_reads_whatever_is_there(rig):
    write(rig, {"one.py": 'open(f"data/in_{m}.txt")', "all.py": 'glob("data/*.txt"); open("local.cfg")'})
    for name in ("one", "all"):
        rig.add(name, 1, {"executable": f"{name}.py"})
    rig.run_out()
    write(rig, {"data/in_2.txt": "", "data/.in_2.txt.swp": ""})
    assert (rig.stale("one"), rig.stale("all")) == ({}, {0: "data/in_2.txt is new"})
    (rig.folder / "data/in_2.txt").rename(rig.folder / "local.cfg")
    assert rig.stale("all") == {0: "local.cfg is new"}
    (rig.folder / "data/in_0.txt").unlink()
    assert rig.stale("one") == {0: "data/in_0.txt is gone"}


def test_a_misspelt_dependency_is_refused_and_a_late_one_goes_by_its_time(rig):
    for pattern, words in (("dta", "matches no file"), ("data/in_{m}.txt", "nothing defines")):
        with pytest.raises(InputError, match=words):
            rig.add("s", 2, depends=pattern)
    rig.add("s", 2)
    rig.run_out()
    rig.add("s", 2, depends="data/in_{n}.txt")
    assert rig.stale() == {}
    os.utime(rig.folder / "data/in_1.txt", (rig.clock(), rig.clock() + 5))
    assert rig.stale() == {1: "data/in_1.txt is younger than its result"}


def test_comments_formatting_touches_and_copies_change_nothing(rig):
    write(rig, {"data/large": b"x" * (disk.SMALL_BYTES + 1)})
    rig.add("s", 1, {"executable": "run.sh", "arguments": "data/large"})
    rig.run_out()
    for name, text in PROJECT.items():
        (rig.folder / name).unlink()
        write(rig, {name: text})
    write(rig, {"fit.py": FIT.replace('"config.json"', "\n    'config.json',  # here\n")})
    write(
        rig,
        {
            "run.sh": PROJECT["run.sh"]
            .replace("# see plot.py", "\n  # other\n")
            .replace('"$@"', '"$@"  # all')
        },
    )
    assert rig.stale() == {}
    os.utime(rig.folder / "data/large", (0, 0))
    assert rig.stale() == {0: "data/large was edited"}


@pytest.mark.parametrize("is_second_run", [False, True])
@pytest.mark.parametrize(
    ("line", "writes"),
    [
        ("./sim all.txt", lambda n: ["all.txt"]),
        ("./sim fit_$(n).json", lambda n: [f"fit_{n}.json"]),
        ("./sim data/in_$(n).txt data/sim_$(n).txt", lambda n: [f"data/sim_{n}.txt"]),
        ("./sim data", lambda n: [f"data/{n}.h5"]),
        ("./sim fits", lambda n: [f"fits/{n}/a.txt", "fits/all.txt"]),
        ("./sim fit_$(n).yaml inputs/x_$(n).txt", lambda n: [f"fit_{n}.yaml", f"inputs/x_{n}.txt"]),
        ("python own.py", lambda n: ["seen.json", f"fits/{n}.json"]),
    ],
)
def test_what_the_jobs_write_is_no_dependency(rig, line, writes, is_second_run):
    own = (
        'seen = json.load(open("seen.json"))\nsave(f"fits/{n}.json")\njson.dump(seen, open("seen.json", "w"))'
    )
    write(rig, {"sim": "#!/bin/sh\n", "own.py": own, "fits/.keep": ""})
    if is_second_run:
        write(rig, dict.fromkeys((name for n in range(4) for name in writes(n)), "old"))
    for _ in range(2):
        rig.add("s", 4, shell(line), max_queued=2)
        rig.retry("s", states="done")
        rig.tick()
        while started := rig.start_all():
            rig.tick()
            for job_id in started:
                write(rig, dict.fromkeys(writes(rig.schedd.jobs[job_id].index), str(job_id)))
                rig.schedd.finish(job_id)
                rig.tick()
        assert (rig.counts(), rig.stale()) == ({"done": 4}, {})


@pytest.mark.parametrize("name", ["fit.py", "config.json", "steering.yaml", "points.csv", "data/in_1.txt"])
def test_an_edit_while_jobs_run_is_not_taken_for_their_output(rig, name):
    write(rig, {"steering.yaml": "", "points.csv": ""})
    rig.add("s", 2, {"executable": "fit.py", "arguments": "steering.yaml points.csv data/in_$(n).txt"})
    rig.tick()
    finish(rig, "s", [0])
    running = rig.only_job()
    before = (rig.folder / name).read_text()
    write(rig, {name: "x = 2"})
    rig.schedd.finish(running)
    rig.tick()
    assert rig.stale()[1] == f"{name} was edited"
    write(rig, {name: before})
    assert rig.stale() == {1: f"{name} changed while its job was under way"}


def test_a_notebook_that_the_job_writes_is_no_code(rig):
    rig.add("s", 1, {"executable": "fit.py", "arguments": "fit_$(n).ipynb"})
    for text in "12":
        rig.retry("s", states="done")
        rig.tick()
        rig.start_all()
        write(rig, {"fit_0.ipynb": text})
        rig.run_out()
        assert rig.status().ok


@pytest.mark.parametrize("has_precedent", [False, True])
def test_one_edit_that_may_be_an_output_hides_no_later_one(rig, has_precedent):
    write(rig, {"params.json": "1", "res_0.json": "0"})
    rig.add("s", 2, {"executable": "fit.py", "arguments": "params.json $(n)"}, expect="res_$(n).json")
    rig.tick()
    write(rig, {"res_0.json": "1", "res_1.json": "1"})
    finish(rig, "s", [0]) if has_precedent else rig.start_all()
    write(rig, {"params.json": "2"})
    rig.run_out()
    assert len(rig.stale()) == 2 * has_precedent
    write(rig, {"params.json": "3"})
    assert rig.stale() == dict.fromkeys([0, 1], "params.json was edited")


@pytest.mark.parametrize("options", [{}, {"depends": "run_*_config.json"}])
def test_an_input_whose_name_has_the_shape_of_the_outputs_counts(rig, options):
    write(rig, {"p.py": 'open(f"run_{n}_config.json")', "run_0_config.json": "1"})
    rig.add("s", 1, {"executable": "p.py"}, expect="run_$(n).json", **options)
    rig.tick()
    write(rig, {"run_0.json": "1"})
    rig.run_out()
    assert telling_files(rig) == {"p.py", "run_0_config.json"}


def test_an_edit_that_is_taken_back_does_not_touch_later_jobs(rig, monkeypatch):
    monkeypatch.setattr(disk, "_FRESH_SECONDS", 0)
    rig.add("s", 6, {"executable": "fit.py"}, max_queued=2)
    rig.tick()
    rig.start_all()
    for text in (PROJECT["config.json"], "{}", PROJECT["config.json"]):
        write(rig, {"config.json": text})
        rig.tick(2)
        rig.run("watch")
    rig.run_out()
    assert list(rig.stale()) == [0, 1]


def test_a_place_that_is_too_wide_is_named_and_a_link_to_a_lost_mount_is_not_gone(rig):
    write(rig, {"../mount/set/a.txt": "1"})
    (rig.folder / "big").symlink_to(rig.folder.parent / "mount/set")
    rig.add("s", 1, {"executable": "fit.py", "arguments": ". big/a.txt"})
    rig.run_out()
    (mount := rig.folder.parent / "mount").rename(mount.with_name("away"))
    status = rig.status()
    assert (status.stale, status.unchecked, status.not_followed) == (
        0,
        1,
        [f"{rig.folder} holds more than inputs"],
    )


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_program_that_was_another_when_its_job_started_is_not_made_good_by_restoring_it(rig, is_seen):
    rig.add("s", 1, {"executable": "run.sh"})
    rig.tick()
    write(rig, {"run.sh": "#!/bin/sh\necho wrong"})
    (job_id,) = rig.start_all()
    if is_seen:
        rig.tick()
    rig.schedd.finish(job_id)
    write(rig, {"run.sh": PROJECT["run.sh"]})
    rig.tick()
    assert rig.stale() == {0: "run.sh changed while its job was under way"}


def test_a_comment_or_a_chmod_while_a_job_runs_leaves_no_doubt(rig):
    rig.add("s", 2, {"executable": "fit.py"})
    rig.tick()
    (rig.folder / "fit.py").chmod(0o700)
    first, second = rig.start_all()
    rig.tick()
    write(rig, {"mylib/units.py": "GEV = 1  # natural units"})
    rig.schedd.finish(first)
    rig.tick(30)
    (rig.folder / "config.json").touch()
    rig.run_out()
    assert (rig.stale(), second in rig.schedd.jobs) == ({}, False)


@pytest.mark.parametrize("spool", [False, True])
def test_an_edit_while_a_job_waits_reaches_it_unless_it_was_spooled(rig, spool):
    rig.clock.now -= 100
    rig.add("s", 1, {"executable": "fit.py"}, spool=spool)
    rig.tick(2)
    write(rig, {"fit.py": "import plot"})
    rig.clock.now = float(int(time.time()) + 4)
    rig.run_out()
    if spool:
        assert rig.stale() == {0: "fit.py was edited"}
    else:
        assert telling_files(rig) == {"fit.py", "plot.py", "mylib/__init__.py", "mylib/unused.py"}


def test_a_later_stage_is_not_disturbed_by_a_parent_that_still_writes(rig):
    write(rig, {"b.py": 'open(f"res/{n}.txt")'})
    rig.add("a", 2, {"arguments": "$(n)"}, expect="res/$(n).txt")
    rig.add("b", [None], {"executable": "b.py"}, after_each="a")
    rig.tick()
    write(rig, {"res/0.txt": "whole", "res/1.txt": "ha"})
    finish(rig, "a", [0])
    assert rig.schedd.in_phase(Phase.IDLE, "b")
    write(rig, {"res/1.txt": "half and more"})
    rig.run_out()
    assert rig.status("b").ok
    write(rig, {"res/1.txt": "by hand"})
    assert rig.stale("b") == {1: "res/1.txt was edited"}


def test_a_stage_does_not_depend_on_what_later_stages_write(rig):
    write(rig, {"a.py": 'summarise("data")'})
    rig.add("a", 1, {"executable": "a.py"})
    rig.add("b", 1, after="a", expect="data/total.txt")
    rig.tick()
    finish(rig, "a", [0])
    write(rig, {"data/total.txt": "3"})
    rig.run_out()
    assert rig.status("b").ok


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: [(folder / str(n)).touch() for n in range(30)], "data has more than 20 files"),
        (lambda folder: (folder / "loop").symlink_to(folder), "data/loop is a link that leads in a circle"),
        (lambda folder: (folder / "self").symlink_to("self"), "data/self is a link that leads in a circle"),
        (lambda folder: os.mkfifo(folder / "pipe"), "data/pipe is a pipe"),
    ],
)
def test_an_endless_folder_gets_a_bounded_look_and_a_message(rig, monkeypatch, caplog, make, words):
    monkeypatch.setattr(disk, "MOST_FILES", 20)
    make(rig.folder / "data")
    rig.add("s", 1, {"executable": "fit.py", "arguments": "data"})
    assert all(part in caplog.text for part in (words, "depends=", "ignore="))
    rig.run_out()
    status = rig.status()
    assert (status.ok, status.not_followed[0].startswith(words)) == (True, True)
    rig.steer("s", "set_options", {"ignore": "data"}, {})
    assert rig.status().not_followed == []


def test_what_cannot_be_reached_is_neither_current_nor_stale(rig, monkeypatch):
    write(rig, {"../mount/set/a.txt": "1"})
    rig.add("s", 1, {"arguments": "../mount/set/a.txt data/in_0.txt"})
    rig.add("m", 1, after="s")
    rig.run_out()

    def verdict():
        status = rig.status("m")
        return status.ok, status.stale, *(why.rpartition("(")[2] for why in status.unchecked_because)

    (mount := rig.folder.parent / "mount").rename(mount.with_name("away"))
    assert verdict() == (False, 0, "its folder is not there), upstream in s")
    mount.with_name("away").rename(mount)
    back = threading.Event()
    stat = os.stat
    monkeypatch.setattr(patience, "_SECONDS", 0.05)
    monkeypatch.setattr(
        os, "stat", lambda path, **more: ("/data/" not in str(path) or back.wait()) and stat(path, **more)
    )
    try:
        assert verdict() == (False, 0, "it does not answer), upstream in s")
        assert rig.retry("s", stale=True) == 0
    finally:
        back.set()
    for thread in list(patience._hanging.values()):
        thread.join()
    assert verdict() == (True, 0)


def test_names_that_are_no_text_or_look_like_patterns_are_followed(rig):
    odd = os.fsdecode(b"data/\xff [1]*.txt")
    write(rig, {odd: "1", "a[0] ?.txt": "1"})
    rig.add("s", 1, {"arguments": "\"data 'a[0] ?.txt'\""})
    rig.run_out()
    assert telling_files(rig) == {odd, "a[0] ?.txt", "data/in_0.txt", "data/in_1.txt"}
    write(rig, {odd: "2"})
    assert json.dumps(rig.status().stale_because).encode()
