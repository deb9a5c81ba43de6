"""Throw seeded faults at the real service while it runs sweeps on a private pool, then audit."""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.faults.audit import audit
from tests.faults.hosts import SceneAcrossHosts
from tests.faults.kinds import ACROSS_HOSTS, KINDS
from tests.faults.scene import Scene


def main():
    parser = argparse.ArgumentParser(prog="deploy/faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--faults", type=int, default=250, help=f"{len(KINDS)} gives one of each kind")
    parser.add_argument("--cap", type=int, default=40)
    parser.add_argument("--longest-seconds", type=float, default=75, help="of one outage in twenty")
    parser.add_argument("--hosts", action="store_true", help="on four hosts, with a pipeline; needs root")
    parser.add_argument("--folder", type=Path, help="keep the pool, the ledger and the logs here")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="htco-faults.") as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        kind = SceneAcrossHosts if options.hosts else Scene
        with closing(kind(folder.resolve(), options.cap)) as scene:
            sys.exit(0 if storm(scene, options) else 1)


def plan(names, seed, count, longest_seconds):
    """Every kind as often as any other. The seed fixes the order and the lengths, not what they meet."""
    chance = random.Random(seed)
    kinds = []
    while len(kinds) < count:
        kinds += chance.sample(sorted(names), len(names))
    for kind in kinds[:count]:
        seconds = longest_seconds if chance.random() < 0.05 else chance.uniform(1, min(8, longest_seconds))
        yield kind, seconds, chance.uniform(0, 1), chance.random() < 0.5


def storm(scene, options):
    started_at = time.monotonic()
    thrown = Counter()
    scene.start(options.items)
    kinds = KINDS | (ACROSS_HOSTS if options.hosts else {})
    faults = plan(kinds, options.seed, options.faults, options.longest_seconds)
    for kind, seconds, delay, lets_it_recover in faults:
        scene.allow(options.items * (thrown.total() + 1) // (options.faults + 5))
        time.sleep(delay)
        kinds[kind](scene, seconds)
        thrown[kind] += 1
        print(f"{time.strftime('%T')} {thrown.total():4} {kind}; {len(scene.runs())} runs so far", flush=True)
        if lets_it_recover:
            scene.wait_for_progress()
    scene.finish()

    states, violations = audit(scene)
    print(
        f"\n{thrown.total()} faults of {len(thrown)} kinds, seed {options.seed}, "
        f"{time.monotonic() - started_at:.0f} s. Items: {dict(states)}. "
        f"Runs that HTCondor repeated: {len(scene.runs()) - len(set(scene.runs()))}. "
        f"Items that ran again, since HTCondor could not return their outputs: {scene.ran_in_vain}. "
        f"Most queued: {scene.most_queued} of {options.cap}. Longest stall: {scene.longest_stall:.0f} s."
        f"{scene.summary()}"
    )
    print("\n".join(violations) or "No item or output was lost, no other had two jobs, and the cap held.")
    return not violations


main()
