#!/bin/sh
# Estimates pi by throwing darts at a quarter circle. The argument is the seed.
sleep 1 # stands in for real work
awk -v seed="$1" 'BEGIN {
  srand(seed + 1)
  for (darts = 0; darts < 200000; darts++) hits += rand() ^ 2 + rand() ^ 2 < 1
  print 4 * hits / darts
}'
