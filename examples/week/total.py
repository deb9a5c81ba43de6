#!/usr/bin/env python3
"""Adds up the results that the manifest lists."""

import json
import sys
from pathlib import Path

parts = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
print(sum(json.loads(Path(part["outputs"][0]).read_text())["signal"] for part in parts))
with open("ledger", "a") as ledger:
    ledger.write("total\n")
