"""Run the benchmarks that are named, or all of them. Use a machine that is otherwise idle."""

import subprocess
import sys
from pathlib import Path

known = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
if not set(sys.argv[1:]) <= set(known):
    sys.exit(f"Usage: deploy/benchmark [NAME ...]\nThe names are {', '.join(known)}.")
for name in sys.argv[1:] or known:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
