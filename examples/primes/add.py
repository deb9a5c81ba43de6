#!/usr/bin/env python3
"""add.py MANIFEST: adds up the parents' results, which were transferred here."""

import json
import sys
from pathlib import Path

parents = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
results = [map(int, Path(Path(parent["stdout"]).name).read_text().split()) for parent in parents]
print(*map(sum, zip(*results)))  # noqa: B905 (execute nodes may have an older Python)
