#!/usr/bin/env python3
"""merge.py FILE...: adds up fits, or earlier merges."""

import json
import sys
from pathlib import Path

parts = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
events, energy = (sum(part[name] for part in parts) for name in ("events", "sum"))
print(json.dumps({"events": events, "sum": energy, "mean": round(energy / events, 2)}))
