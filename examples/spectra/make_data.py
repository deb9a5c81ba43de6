#!/usr/bin/env python3
"""Writes files of events, each line an energy, in sizes that differ a hundredfold."""

import random
import sys
from pathlib import Path

Path("data").mkdir(exist_ok=True)
for run in range(int(sys.argv[1])):
    chance = random.Random(run)
    events = [chance.gauss(chance.choice([90, 125]), 4) for _ in range(int(10 ** chance.uniform(1, 3)))]
    Path(f"data/run {run:02}.txt").write_text("".join(f"{energy:.2f}\n" for energy in events))
