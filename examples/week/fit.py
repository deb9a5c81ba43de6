#!/usr/bin/env python3
"""Stands in for a fit: writes one result, and notes in a ledger that it ran."""

import json
import os
import sys

import model

mass, seed = sys.argv[1:]
with open("config.json") as file:
    config = json.load(file)
os.makedirs("res", exist_ok=True)
with open(f"res/{mass}_{seed}.json", "w") as result:
    json.dump({"signal": min(model.signal(int(mass), int(seed)), config["ceiling"])}, result)
with open("ledger", "a") as ledger:
    ledger.write(f"fit:{mass}:{seed}\n")
