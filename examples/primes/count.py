#!/usr/bin/env python3
"""count.py FIRST SIZE: the number and the sum of the primes in SIZE numbers from FIRST on."""

import sys
from math import isqrt

first, size = map(int, sys.argv[1:])
is_prime = bytearray(b"\1" * size)
for divisor in range(2, isqrt(first + size) + 1):
    start = max(divisor * divisor, -(-first // divisor) * divisor) - first
    is_prime[start::divisor] = bytes(len(range(start, size, divisor)))
primes = [first + offset for offset in range(size) if is_prime[offset] and first + offset > 1]
print(len(primes), sum(primes))
