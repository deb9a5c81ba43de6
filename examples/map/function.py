"""Estimate pi on the pool. Run it again, and it prints the same at once."""

import random

import orchestrator

DARTS = 20_000


def hits(seed):
    throw = random.Random(seed).random
    return sum(throw() ** 2 + throw() ** 2 < 1 for _ in range(DARTS))


sweep = orchestrator.map(hits, range(100), assignments={"request_memory": "100M"})
print(f"{4 * sum(sweep.results()) / (100 * DARTS):.2f}")
