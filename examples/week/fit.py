#!/usr/bin/env python3
"""Stands in for a fit: writes one result, and notes in a ledger that it ran."""

import json
import os
import sys

SCALE = 1

mass, seed = sys.argv[1:]
os.makedirs("res", exist_ok=True)
with open(f"res/{mass}_{seed}.json", "w") as result:
    json.dump({"signal": SCALE * int(mass) + int(seed)}, result)
with open("ledger", "a") as ledger:
    ledger.write(f"fit:{mass}:{seed}\n")
