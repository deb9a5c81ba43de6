"""`orchestrator.map` on the real pool, from scripts of their own."""

import json
import shutil
import sys

import pytest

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
    assert [(row["n"], row["result"]) for row in htco.json("collect", "fit")][-1] == (0, "Fit(value=0)")

    (htco.work / ".htco-map/fit/results/0").chmod(0o660)
    refused = python(htco, "list(orchestrator.Sweep('fit').results())", check=False).stderr
    assert "can be written by others" in refused


def test_large_inputs_and_an_own_module_travel_without_shared_files(htco):
    htco.write("helper.py", "def size(data):\n    return len(data), data[:1]\n")
    assignments = TRANSFER | {"transfer_input_files": "far/helper.py"}

    printed = python(
        htco,
        f"""
import helper
os.renames("helper.py", "far/helper.py")
sweep = orchestrator.map(lambda data: helper.size(data), (bytes([n]) * 700_000 for n in range(7)), bundle=3,
    assignments={assignments})
print(list(sweep.results()))
""",
    ).stdout

    assert printed == f"{[(700_000, bytes([n])) for n in range(7)]}\n"


@pytest.mark.parametrize(
    ("prepare", "interpreter", "words"),
    [
        ("import helper; os.remove('helper.py')", None, "has no module helper. Install it there"),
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
