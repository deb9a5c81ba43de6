"""python -m tests.model [--seed N] [--histories N] [--steps N] [--without FIX]

With --without, one of the fixes is taken out, and the run succeeds only if the model notices.
"""

import argparse
import contextlib
import logging
import sys
from unittest import mock

from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

from orchestrator.core.records import python_source, sealing, staleness
from orchestrator.files import keeping
from orchestrator.files.records import looks
from orchestrator.files.records.imports import Importer
from orchestrator.files.records.judging import Judge
from orchestrator.files.records.walk import Walk
from orchestrator.store.sweeps import updates
from tests.model.machine import Study, profile
from workers.tasks.outputs import closing


def _no_parents(_judge, _span):
    yield from ()
    return lambda _index: []


def _never_spooled(real):
    return lambda job, *more: sealing.replace(real(job, *more), is_spooled=False)


FIXES = {
    "imports": lambda: mock.patch.object(Importer, "files_of", return_value=[]),
    "mentions": lambda: mock.patch.object(Walk, "_outline", return_value=None),
    "arguments": lambda: mock.patch.object(Walk, "argument", return_value=None),
    "wrappers": lambda: mock.patch.object(Walk, "_script", return_value=None),
    "comments": lambda: mock.patch.object(python_source, "syntax", return_value=""),
    "doubts": lambda: mock.patch.object(sealing, "DOUBT", ""),
    "spooling": lambda: mock.patch.object(closing, "circumstances", _never_spooled(closing.circumstances)),
    "upstream": lambda: mock.patch.object(Judge, "_of_parents", _no_parents),
    "parents": lambda: mock.patch.object(staleness, "is_same_basis", return_value=True),
    "same-results": lambda: mock.patch.object(looks, "made", lambda *given: looks.result_number(given[-1])),
    "growth": lambda: mock.patch.object(updates, "_add_items", return_value=0),
    "keeping": lambda: mock.patch.object(keeping.Shelf, "set_aside", return_value=None),
    "torn-files": lambda: mock.patch.object(keeping, "mark_unfinished", return_value=None),
}

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--histories", type=int, default=200)
parser.add_argument("--steps", type=int, default=50)
parser.add_argument("--without", choices=FIXES)
given = parser.parse_args()
logging.disable(logging.WARNING)
with FIXES[given.without]() if given.without else contextlib.nullcontext():
    try:
        run_state_machine_as_test(seed(given.seed)(Study), settings=profile(given.histories, given.steps))
    except KeyboardInterrupt:
        print("It was interrupted.")
    except AssertionError as error:
        if not given.without:
            raise
        print(f"Without {given.without}, it fails after {Study.steps:,} steps: {str(error).splitlines()[:1]}")
        sys.exit()
print(f"{Study.steps:,} steps have passed.")
sys.exit(bool(given.without))
