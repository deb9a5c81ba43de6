"""Get software and data to the nodes: `--env`, `--stage`, and what a mapped command needs."""
