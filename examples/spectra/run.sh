#!/bin/sh
# Split files, fit, merge by mass and total. Then edit the first stage, and refresh. Run it in a copy of this folder.
set -e
./make_data.py 20
htco submit fit.sub --grid mass=90,125 --split 'data/*.txt' --parts 3
htco submit peak.sub --after fit --group-by mass
htco run total.sub --after peak
cat total.json

sed -i 's/^WINDOW = 5/WINDOW = 15/' fit.py
htco refresh total
cat total.json
