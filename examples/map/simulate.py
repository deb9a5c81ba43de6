"""Measure a mass from a thousand smeared events."""

import argparse
import json
import random
import statistics
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--mass", type=float)
parser.add_argument("--seed", type=int)
parser.add_argument("--out", type=Path)
arguments = parser.parse_args()

random.seed(arguments.seed)
events = [random.gauss(arguments.mass, 1) for _ in range(1000)]
arguments.out.write_text(json.dumps({"measured": statistics.fmean(events)}))
