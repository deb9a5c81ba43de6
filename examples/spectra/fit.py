#!/usr/bin/env python3
"""fit.py MASS FILE...: fits the peak at that mass, as far as these files show it."""

import json
import sys
from pathlib import Path

WINDOW = 5

mass = float(sys.argv[1])
energies = [float(line) for path in sys.argv[2:] for line in Path(path).read_text().split()]
near = [energy for energy in energies if abs(energy - mass) < WINDOW]
print(json.dumps({"events": len(near), "sum": sum(near)}))
