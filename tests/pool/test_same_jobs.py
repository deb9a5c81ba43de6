"""Whatever condor_submit accepts gives the same job ads, however it is cut into batches."""

import os
import shutil
from pathlib import Path

import htcondor2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.checks.preview import preview
from orchestrator.inputs import load
from tests.pool.oracle import SEVERAL_QUEUES, argv, assert_same_jobs, submit_in_batches
from tests.pool.private_pool import OLD, run
from tests.unit.inputs.test_credentials import proxy

pytestmark = pytest.mark.both_versions

CASES = Path(__file__).parents[1] / "submit_cases"
HEAD = "executable = show.sh\n"
FILES = {
    "count expression": "n = 2\narguments = $(Step) $(Row) $(JobId)\nqueue $(n) * 2 + 1",
    "from a file": "arguments = $(a):$(b) $(ItemIndex)\nqueue 2 a, b from rows.txt",
    "from a command": "arguments = $(Item)\nqueue from /usr/bin/seq 3 |",
    "from stdin": "arguments = $(a) $(b)\nqueue a,b from -",
    "in over several lines": "arguments = $(x)\nqueue x in (a, b\n# none\n c d\n)",
    "one inline row": "arguments = $(x)-$(y)\nqueue x y from (1 2 3)",
    "negative slice": "arguments = $(Item) $(Row) $(Process)\nqueue 2 in [-4:-1:2] (a b c d e)",
    "sliced file": "arguments = $(a) $(Row)\nqueue a,b from [1:] rows.txt",
    "matching folders": "arguments = $(Item)\nqueue matching dirs *",
    "matching twice": "arguments = $Fdb(f) $Fnx(f) $Ff(f)\nqueue f matching inputs/[ab].dat inputs/*.dat",
    "if": "if defined size\narguments = big\nelif version >= 9.0\narguments = small\n"
    "else\nqueue 9\nendif\nqueue 3",
    "skipped include": "if false\ninclude : missing\nendif\ninclude ifexist : missing\narguments = a\nqueue",
    "included command": "include command : /bin/echo x = 4\narguments = $(x)\nqueue $(x)",
    "included pipe": "include : /bin/echo x = 4 |\narguments = $(x)\nqueue",
    "self reference": "arguments = a\nqueue\narguments = $(arguments) b\nqueue 2\nx = 1\nqueue y in p q",
    "many statements": "".join(f"arguments = {n} $(Process)\n+N = {n}\nqueue\n" for n in range(5)),
    "functions": "l = x,y,z\nn = $(Process) * 1.5\narguments = $CHOICE(Process,l) $REAL(n,%.2f)"
    " $SUBSTR(Item,1) $INT(Cluster,%05d) $RANDOM_CHOICE(k,k) $RANDOM_INTEGER(3,3)\nqueue in abc def ghi",
    "defaults": "arguments = $(a:none) $(b:7) $ENV(UNSET:u) $(DOLLAR)(a)\nqueue a in p q r",
    "cluster": "output = o.$(Cluster).$(Process)\nlog = l.$(ClusterId)\n+C = $(Cluster)\nqueue 5",
    "date and file": "arguments = $(SUBMIT_FILE) $(Year) $(ARCH)\nqueue 3",
    "match time": 'arguments = "$$(Arch) $$([Memory * 2]) $$(Missing:x)"\nqueue 3',
    "attributes": '+A = "x $(Item)"\nMY.B = $(Process) + 1\n-C = 3\n'
    'requirements = SiteX == "$(Item)"\nqueue in a b c',
    "initialdir": "initialdir = inputs\ninput = $(Item).dat\noutput = $(Item).out\nqueue in a b c",
    "full paths": "initialdir = inputs\narguments = $Ff(Item) $Ffp(Item) $Ff(word)\nqueue in a ./b /c",
    "transfer": "should_transfer_files = YES\ntransfer_input_files = inputs/$(Item).dat, rows.txt\n"
    'transfer_output_remaps = "o = o.$(Process)"\nqueue in a b c',
    "environment": "getenv = SAMP*\nenvironment = \"MINE='$(Item) x'\"\nqueue in a b c",
    "items are commands": "queue arguments, request_memory from (\na 10\nb 20\nc 30\n)",
    "awkward rows": "arguments = $(a) $(b)\nqueue a,b from awkward.txt",
    "own step": "step = 0.5\narguments = $(step) $(Process)\nqueue 3",
    "gpu": "request_gpus = $(Item)\nrequest_cpus = 2\nrequest_memory = 2 GB\nrank = Memory\nqueue in 1 2 1",
    "container": "universe = container\ncontainer_image = docker://debian:$(Item)\nqueue in 11 12 13",
    "windows": 'requirements = OpSys == "WINDOWS" && SiteY\narguments = C:\\data\\$(Process).txt\nqueue 3',
    "long value": "periodic_remove @=end\n  JobStatus == 5 &&\n  NumJobStarts > 2\n@end\nqueue",
    "comment in a continuation": "arguments = a \\\n# b \\\n  c\n# d \\\nqueue 2",
    "accounting group": "accounting_group = $(Item)\nqueue in physics cms.higgs atlas",
    "accounting user": "accounting_group = physics\nAcctGroupUser = u$(Process)\nqueue 3",
    "nice user": "nice_user = true\nqueue 3",
    "no nice user": "nice_user = false\nqueue 3",
    "attribute spellings": "PeriodicHold = NumJobStarts > 9\nOnExitRemove = true\nAccountingGroup = g\nqueue",
    "notes": "submit_event_notes = a\nsubmit_event_user_notes = b $(Process)\nqueue 3",
    "switch spelt oddly": "transfer_executable = no\nqueue",
    "policy": "max_retries = 2\npriority = $(Process)\nbatch_name = b\nqueue 3",
}


@pytest.fixture(scope="module")
def folder(pool, tmp_path_factory):
    folder = shutil.copytree(CASES, tmp_path_factory.mktemp("cases") / "cases")
    (folder / "rows.txt").write_bytes(b"1 one\r\n2,two words\n  3, three\n4\tfour")
    (folder / "awkward.txt").write_text("# x\n) y\nz \\\n w\n$(Process) $ENV(SAMPLE)\n")
    with pool.aimed(), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SAMPLE", "from-the-shell")
        yield folder


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.glob("*.sub")))
def test_files_that_a_naive_batcher_gets_wrong(pool, folder, name):
    assert assert_same_jobs(pool, name) >= 2


@pytest.mark.parametrize("name", FILES)
def test_each_feature_of_the_language(pool, folder, name):
    (folder / "case.sub").write_text(HEAD + FILES[name] + "\n")
    assert assert_same_jobs(pool, "case.sub", stdin=folder / "rows.txt")


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"from stdin"}))
def test_check_refuses_no_feature_of_the_language(folder, name):
    (folder / "case.sub").write_text(HEAD + FILES[name] + "\n")
    found = preview(load("case.sub"), None, 0)
    assert found.errors == []
    assert [warning for warning in found.warnings if "HTCondor" in warning] == []


def test_assignments_come_before_the_file(pool, folder):
    (folder / "case.sub").write_bytes(
        b"# caf\xe9\nexecutable = show.sh\nb = 2\narguments = $(a) $(b)\nqueue $(n)\n"
    )
    assert assert_same_jobs(pool, "case.sub", "a=x y", "b=1", "n=3") == 3


WORDS = st.from_regex(r"[a-z0-9][a-z0-9.=/-]{0,3}", fullmatch=True)
PIECES = WORDS | st.sampled_from(
    [
        "$(Process)",
        "$(procid)",
        "$(Step)",
        "$(Row)",
        "$(Cluster)",
        "$(m)",
        "$(u:d)",
        "$INT(Process,%03d)",
        "\\\n",
    ]
)


@st.composite
def statements(draw):
    count = draw(st.sampled_from(["", "1", "2", "1+2"]))
    form = draw(st.sampled_from(["count", "count", "in", "from"]))
    selection = draw(st.sampled_from(["", "[1:]", "[::2]", "[:-1]"]))
    rows = draw(
        st.lists(st.tuples(WORDS, st.sampled_from([" ", ",", " , ", "\t"]), WORDS), min_size=2, max_size=4)
    )
    queue = {
        "count": "",
        "in": f"x in {selection} ({' '.join(row[0] for row in rows)})",
        "from": f"x,y from {selection} (\n" + "".join("".join(row) + "\n" for row in rows) + ")",
    }[form]
    own = {"count": [], "in": ["$Fn(x)"], "from": ["$(x)", "$(Y)"]}[form]
    words = " ".join([*draw(st.lists(PIECES, max_size=4)), *own, "end"])
    extra = draw(st.sampled_from(["", "m = $(m)x\n", "m = $(Process)\n", "+T = $(Step)\n", "priority = 3\n"]))
    return f"{extra}arguments = {words}\n{draw(st.sampled_from(['queue', 'Queue']))} {count} {queue}\n"


GENERATED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@settings(GENERATED, max_examples=25)
@given(parts=st.lists(statements(), min_size=1, max_size=3), line_end=st.sampled_from(["\n", "\r\n"]))
def test_generated_files(pool, folder, parts, line_end):
    (folder / "case.sub").write_text(HEAD + "".join(parts), newline=line_end)
    assert assert_same_jobs(pool, "case.sub")


VALUES = st.lists(st.sampled_from([*" \t,;'\"#()\\$=0a中", "$(x)", "$ENV(HOME)", "queue"]), max_size=5).map(
    "".join
)


@settings(GENERATED, max_examples=15)
@given(
    rows=st.lists(st.tuples(*[VALUES.filter(lambda value: "$$" not in value)] * 2), min_size=1, max_size=8),
    arguments=st.sampled_from(["$(a) -b=$(b_1)", '"$(a) -b=$(b_1)"', "\"'$(a)' '-b=$(b_1)'\"", "$(both)"]),
)
def test_generated_table_values_stay_literal(folder, rows, arguments):
    commands = {"executable": "show.sh", "both": "$(a) -b=$(b_1)", "arguments": arguments, "+A": '"$(a)"'}
    commands["+B"] = 'strcat("$(a)", "$(b_1)")'
    loaded = load(commands | {"environment": "MINE=$(a);B=1"}, table=[{"a": a, "b_1": b} for a, b in rows])
    ads, _ = submit_in_batches(htcondor2.Schedd(), loaded, batch_size=3)
    assert [argv(ad) for ad in ads] == [[a, f"-b={b}"] for a, b in rows]
    assert [(ad["A"], ad.eval("B")) for ad in ads] == [(a, a + b) for a, b in rows]
    assert [sorted(argv({"Arguments": ad["Environment"]})) for ad in ads] == [
        ["B=1", f"MINE={a}"] for a, _ in rows
    ]


def test_an_empty_command_is_not_inherited_from_the_first_job(folder):
    items = [{"a": "x", "o": "out"}, {"a": "", "o": "out"}, {"a": "y", "o": ""}]
    loaded = load({"executable": "show.sh", "arguments": "$(a)", "output": "$(o)"}, items)
    ads, _ = submit_in_batches(htcondor2.Schedd(), loaded, batch_size=3)
    assert [(argv(ad), ad["Out"]) for ad in ads] == [(["x"], "out"), ([], "out"), (["y"], "/dev/null")]


def test_items_may_mix_both_syntaxes_of_arguments(folder):
    loaded = load({"executable": "show.sh"}, [{"arguments": "\"'a b'\""}, {"arguments": "c d"}])
    ads, _ = submit_in_batches(htcondor2.Schedd(), loaded)
    assert [argv(ad) for ad in ads] == [["a b"], ["c", "d"]]


def test_expressions_see_the_items_number_as_procid(folder):
    commands = (
        'executable = show.sh\narguments = $$([ProcId+1]) $$(ProcId)\n+N = ProcId * 2\n+S = "ProcId"\nqueue 4'
    )
    ads, _ = submit_in_batches(htcondor2.Schedd(), load(htcondor2.Submit(commands)))
    assert (ads[3]["Args"], ads[3].eval("N"), ads[3]["S"]) == ("$$([3+1]) 3", 6, "ProcId")


def test_credentials_are_sent_as_condor_submit_sends_them(pool, folder, monkeypatch):
    (folder / "proxy").write_bytes(proxy(24, 48))
    (folder / "proxy").chmod(0o600)
    (folder / "case.sub").write_text(HEAD + "x509userproxy = proxy\nqueue 3\n")
    assert assert_same_jobs(pool, "case.sub") == 3
    monkeypatch.setitem(htcondor2.param, "SEC_CREDENTIAL_PRODUCER", "CREDENTIAL_ALREADY_STORED")
    ads, _ = submit_in_batches(htcondor2.Schedd(), load("case.sub"))
    assert [(ad["SendCredential"], ad["x509userproxy"]) for ad in ads] == [(True, str(folder / "proxy"))] * 3


def test_a_files_factory_limits_become_ours(folder):
    loaded = load(
        htcondor2.Submit("executable = show.sh\nn = 2\nmax_materialize = $(n)\nmax_idle = 1\nqueue 5")
    )
    ads, _ = submit_in_batches(htcondor2.Schedd(), loaded, batch_size=5)
    assert (loaded.description.max_queued, loaded.description.max_idle, len(ads)) == (2, 1, 5)


def test_queue_0_adds_no_job_though_it_does_on_25_14(pool, folder):
    (folder / "case.sub").write_text(HEAD + "queue 2\nqueue 0\n")
    dry = run(["condor_submit", "-dry-run", os.devnull, "case.sub"], env=pool.env | SEVERAL_QUEUES)
    assert f"{2 if pool.version == OLD else 3} job(s)" in dry.stdout
    assert len(list(load("case.sub").rows)) == 2
