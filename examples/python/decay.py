"""One job: measure a particle's mean lifetime from simulated decays."""

import argparse
import random
import statistics

parser = argparse.ArgumentParser()
parser.add_argument("--lifetime", type=float, required=True)
parser.add_argument("--seed", type=int, required=True)
options = parser.parse_args()

generator = random.Random(options.seed)
print(statistics.fmean(generator.expovariate(1 / options.lifetime) for _ in range(100_000)))
