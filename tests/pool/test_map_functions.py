"""`orchestrator.map` on the real pool, from scripts of their own."""

import json
import shutil
import sys

import pytest

from tests.calls.scripts import SCRIPTS
from tests.calls.test_corpus import check
from tests.pool.private_pool import CHECKOUT, run

TRANSFER = {"should_transfer_files": "YES"}


def python(htco, text, **options):
    script = htco.write("script.py", f"import json, os, sys, time, orchestrator\n{text}")
    return run([sys.executable, script], env=htco.env, cwd=htco.work, **options)


TROUBLES = """
import ctypes
class Odd(Exception):
    pass
def work(n):
    print("out", n)
    if n == 2:
        raise Odd("two is odd")
    if n == 4:
        ctypes.string_at(0)
    if n == 6:
        os._exit(0)
    if n == 7:
        sys.exit(0)
    return n * n, os.getpid()
sweep = orchestrator.map(work, range(9), bundle={bundle}, assignments={assignments})
found = list(sweep.results(return_exceptions=True))
try:
    list(sweep.results())
except Odd as error:
    print(json.dumps([[one if isinstance(one, tuple) else str(one) for one in found], str(error.__cause__)]))
"""


@pytest.mark.parametrize("assignments", [{}, TRANSFER], ids=["shared", "transferred"])
@pytest.mark.parametrize("bundle", [1, 9])
def test_each_trouble_costs_only_its_own_call(htco, bundle, assignments):
    htco.env["HTCO_OUTPUT_GRACE_SECONDS"] = "0"

    found, cause = json.loads(python(htco, TROUBLES.format(bundle=bundle, assignments=assignments)).stdout)

    assert [found[n][0] for n in (0, 1, 3, 5, 8)] == [0, 1, 9, 25, 64]
    assert found[2] == "two is odd"
    assert 'script.py", line' in cause
    assert "in work" in cause
    assert "SIGSEGV" in found[4]
    assert "did not return" in found[6]
    assert "SystemExit" in found[7]
    assert len({found[n][1] for n in (0, 1, 3)}) == (1 if bundle > 1 else 3)
    assert "Traceback" in htco("failures", "work").stdout
    assert htco.json("logs", "work:3")["stdout"] == htco("logs", "work:3", "--follow").stdout == "out 3\n"
    assert all(len(item["attempts"]) == 1 for item in htco.json("items", "work"))
    left = sorted(path.name for path in htco.work.rglob("*") if path.parent.name in ("results", "loose"))
    assert left == ["0"]


LIVING = """
from dataclasses import dataclass
{comment}
@dataclass
class Fit:
    value: int
SCALE = {scale}
def fit(point):
    with open("ledger", "a") as ledger:
        print(point["n"], SCALE, file=ledger)
    return Fit(point["n"] * SCALE)
numbers = {numbers}
sweep = orchestrator.map(fit, ({{"n": n, "output": "a b"}} for n in numbers), update={update})
{then}
assert list(sweep.results()) == [Fit(n * SCALE) for n in numbers]
"""


def test_results_outlive_the_script_and_never_pass_for_new_ones(htco):
    def script(comment="", scale=2, numbers=(1, 2, 3), update=False, then="", **options):
        return python(htco, LIVING.format(**locals()), **options)

    assert script(then="os.kill(os.getpid(), 9)", check=False).returncode == -9
    script(comment="# Only the line numbers move.\n\n", numbers=(3, 1, 2))
    script(numbers=(0, 2, 3), update=True)
    changed = script(scale=5, numbers=(0, 2, 3), check=False).stderr
    stale = script(scale=5, numbers=(0, 2, 3), update=True, check=False).stderr
    script(scale=5, numbers=(0, 2, 3), then="sweep.retry(stale=True)")

    assert "the function, or a value that it uses, changed. update=True" in changed
    assert "HtcoError: fit has 3 stale results" in stale
    ledger = sorted((htco.work / "ledger").read_text().splitlines())
    assert ledger == ["0 2", "0 5", "1 2", "2 2", "2 5", "3 2", "3 5"]
    assert (
        python(htco, "print([fit.value for fit in orchestrator.Sweep('fit').results()])").stdout
        == "[0, 10, 15]\n"
    )
    assert [(row["n"], row["value"]) for row in htco.json("collect", "fit")][-1] == (0, 0)

    (htco.work / ".htco/map/fit/results/0").chmod(0o660)
    refused = python(htco, "list(orchestrator.Sweep('fit').results())", check=False).stderr
    assert "can be written by others" in refused


def test_large_inputs_and_an_own_module_travel_without_shared_files(htco):
    htco.write("helper.py", "def size(data):\n    return len(data), data[:1]\n")

    printed = python(
        htco,
        f"""
import helper
sweep = orchestrator.map(lambda data: helper.size(data), (bytes([n]) * 700_000 for n in range(7)), bundle=3,
    assignments={TRANSFER}, max_queued=1)
os.remove("helper.py")
print(list(sweep.results()))
""",
    ).stdout

    assert printed == f"{[(700_000, bytes([n])) for n in range(7)]}\n"


@pytest.mark.parametrize(
    ("prepare", "interpreter", "words"),
    [
        (
            "import helper; helper.__file__ = '/site-packages/helper.py'; os.remove('helper.py')",
            None,
            "has no module helper. Install it there",
        ),
        ("helper = 1", "/no/python", "has no /no/python. Name an interpreter"),
        (
            "helper = 1; from orchestrator.inputs.mapped import functions\n"
            "functions.sys = type(sys)('sys'); vars(functions.sys).update(vars(sys), version_info=(3, 99))",
            None,
            "the function comes from Python 3.99",
        ),
    ],
    ids=["module", "interpreter", "version"],
)
def test_an_unfit_python_halts_early(htco, prepare, interpreter, words):
    htco.write("helper.py", "")

    said = python(
        htco,
        f"""{prepare}
sweep = orchestrator.map(lambda n: helper, range(500), python={interpreter!r}, max_queued=2)
print(sweep.wait().reason, sweep.status().counts["pending"] > 450)
list(sweep.results(return_exceptions=True))
""",
        check=False,
    )

    assert said.stdout.startswith("The nodes' Python cannot run the function.")
    assert words in said.stdout
    assert said.stdout.endswith("True\n")
    assert "HtcoError: lambda has halted" in said.stderr


@pytest.mark.parametrize(
    ("title", "options"),
    [
        ("a function of the module random", {"bundle": 2}),
        ("a generator with a seed", {"bundle": 1, "assignments": TRANSFER}),
        ("a module that is edited after the call", {"bundle": 1, "max_queued": 1}),
        ("a package with relative imports", {"spool": True}),
        ("a module's exception", {"spool": True, "bundle": 1}),
        ("spawned processes", {"assignments": TRANSFER}),
        ("a thread that is left", {"bundle": 1}),
        ("a notebook's classes and functions", {}),
    ],
)
def test_a_script_of_the_corpus_runs_and_then_attaches(htco, title, options):
    ending = f"from tests.calls import endings; endings.on_the_pool(**{options})"
    env = htco.env | {"PYTHONPATH": str(CHECKOUT)}
    check(SCRIPTS[title], [json.loads(SCRIPTS[title].run(htco.work, env, ending)) for _ in range(2)])


SEVERAL = """
def energy(x):
    return x * {factor}
maps = [orchestrator.map(energy, inputs, update={update}) for inputs in ([1, 2], [3, 4], [2, 1])]
maps += [orchestrator.map(f, [5], update={update}) for f in (lambda x: x + 1, lambda x: x - 1)]
for sweep in maps * {update}:
    sweep.refresh(progress=False)
print(json.dumps([[sweep.name, *sweep.results()] for sweep in maps]))
"""


def test_several_maps_without_names_all_run_and_attach_each_in_its_callers_order(htco):
    for factor, update in ((1, False), (1, False), (10, True)):
        found = json.loads(python(htco, SEVERAL.format(factor=factor, update=update)).stdout)
        energies = [
            [name, *(factor * x for x in xs)]
            for name, *xs in (("energy", 1, 2), ("energy-2", 3, 4), ("energy", 2, 1))
        ]
        assert found == [*energies, ["lambda", 6], ["lambda-2", 4]]
    assert [len(item["attempts"]) for name in ("energy", "lambda") for item in htco.json("items", name)] == [
        2,
        2,
        1,
    ]


def test_unnamed_maps_that_update_never_take_each_others_results(htco):
    script = """
from functools import partial
def scaled(x, by):
    return x * by
sweeps = [orchestrator.map(partial(scaled, by=by), ["1", "NA"], update=True) for by in (1, 2)]
print([list(sweep.results()) for sweep in sweeps], list(sweeps[0].to_dataframe()["input"]))
orchestrator.map(partial(scaled, by=3), ["1", "NA"], name=sweeps[0].name, update=True)
try:
    sweeps[0].results()
except orchestrator.InputError as error:
    print(error)
"""
    values, refusal = python(htco, script).stdout.splitlines()
    assert values == "[['1', 'NA'], ['11', 'NANA']] ['1', 'NA']"
    assert "A later call of map has taken over" in refusal


def test_inputs_that_print_alike_are_added_and_a_retried_item_comes_again(htco):
    printed = python(
        htco,
        """
from decimal import Decimal
def show(x):
    if x == "1" and not os.path.exists("/".join([HERE, "mended"])):
        raise ValueError
    return repr(x)
HERE = os.getcwd()
sweep = orchestrator.map(show, [1, None, 0.5], halt_after=0)
print(sweep.add(["1", "", Decimal("0.5"), 1]))
for item in sweep.as_completed():
    if item.index == 3:
        print(item.state)
        if item.state == "failed":
            open("mended", "w").close()
            sweep.retry([3])
print(*sweep.results())
""",
    ).stdout

    assert printed == "[3, 4, 5, 0]\nfailed\ndone\n1 None 0.5 '1' '' Decimal('0.5')\n"


def test_a_later_input_is_refused_if_its_module_has_not_travelled(htco):
    htco.write("plain.py", "class Plain:\n    scale = 1\n")
    htco.write("tuned.py", "class Tuned:\n    scale = 1\n")
    printed = python(
        htco,
        """
from plain import Plain
from tuned import Tuned
Tuned.scale = 5
def scaled(pair): return pair[0].scale * pair[1]
def refusal(call, *arguments):
    try:
        call(*arguments)
    except orchestrator.InputError as error:
        print(str(error).split(",")[0], len(orchestrator.sweeps()))
refusal(orchestrator.map, scaled, iter([(Plain(), 1), (Tuned(), 2)]))
sweep = orchestrator.map(scaled, ((Plain(), n) for n in (1, 2)))
refusal(sweep.add, [(Plain(), 3), (Tuned(), 3)])
print(sweep.add([(Plain(), 4)]), *sweep.results())
sweep = orchestrator.map(scaled, [(Plain(), 1), (Tuned(), 2)], name="both")
print(sweep.add([(Tuned(), 3)]), *sweep.results())
""",
    ).stdout

    assert printed == "An input needs tuned 0\nAn input needs tuned 1\n[2] 1 2 4\n[2] 1 10 15\n"


def test_a_caller_that_waits_hears_why_and_errors_name_keywords(htco):
    said = python(
        htco,
        """
sweep = orchestrator.map(abs, [1], assignments={"hold": "true"}, bundle=1)
class Listener(__import__("logging").Handler):
    def emit(self, record):
        if "held" in record.getMessage():
            os.system("condor_release -all >/dev/null")
            print("heard", flush=True)
__import__("logging").getLogger("orchestrator").addHandler(Listener())
print(list(sweep.results()))
orchestrator.map(abs, [2], name="abs")
""",
        check=False,
    )

    assert said.stdout.split("\n")[-3:] == ["heard", "[1]", ""]
    assert ("again=True" in said.stderr, "--" in said.stderr.rpartition("InputError")[2]) == (True, False)


@pytest.mark.parametrize("bundle", [1, 3])
def test_the_files_that_a_call_opens_are_its_dependencies(htco, bundle):
    for name in ("a.dat", "b.dat", "c.dat", "gain"):
        htco.write(name, "1")
    text = f"""
import functools
@functools.cache
def gain():
    return int(open("niag"[::-1]).read())
def work(names):
    with open("seen", "a+") as seen:
        seen.write("x")
    return gain() * int(open(names[0]).read()) + len(open("seen").read()) * 0
print(list(orchestrator.map(work, [["a.dat"], ["b.dat"], ["c.dat"]], bundle={bundle}).results()))
"""

    def stale():
        return [item["index"] for item in htco.json("items", "work", "--stale")]

    assert (python(htco, text).stdout, stale()) == ("[1, 1, 1]\n", [])
    htco.write("b.dat", "2")
    assert stale() == [1]
    htco.write("gain", "2")
    assert stale() == [0, 1, 2]


def test_a_call_that_outruns_its_time_does_not_take_the_bundle_along(htco):
    printed = python(
        htco,
        """
sweep = orchestrator.map(lambda n: time.sleep(n) or n, [0, 600, 0.01], bundle=3, timeout=5, name="nap")
print([getattr(one, "args", [one])[0] for one in sweep.results(return_exceptions=True)])
""",
    ).stdout

    assert printed == "[0, 'Item 1 of nap is failed: It ran longer than its time limit', 0.01]\n"


@pytest.mark.parametrize(
    ("example", "printed"), [("function.py", "3.14\n"), ("search.py", "The minimum is near 2.6\n")]
)
def test_the_examples_also_when_run_again(htco, example, printed):
    shutil.copy(CHECKOUT / "examples/map" / example, htco.work)

    assert [run([sys.executable, example], env=htco.env, cwd=htco.work).stdout for _ in range(2)] == [
        printed
    ] * 2
