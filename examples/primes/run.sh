#!/bin/sh
# Split, bundle, merge in a tree, and check against a serial run. Run it in a copy of this folder.
set -e
htco submit parts.sub --bundle 5
htco submit add.sub level=tens --name tens --after parts --fan-in 10
htco run add.sub level=total --name total --after tens

./count.py 0 4000000 | cmp - out/total.0
echo "The merged result equals the serial one: $(cat out/total.0)"
