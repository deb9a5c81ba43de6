#!/bin/sh
# One command for each mass and seed, with no submit file. Run it in a copy of this folder.
set -e
mkdir -p res
htco map --grid mass=10,20 --grid seed=1..10 --expect 'res/{mass}_{seed}.json' request_memory=100M \
  -- python3 simulate.py --mass {mass} --seed {seed} --out res/{mass}_{seed}.json
htco collect simulate
